// Dijkstra's algorithm on tiles. A way from one of them stays among those within a stride of it
// until it has moved by nearly that stride, and is no faster than the fastest of them.

#include "geodesic/tile_front.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>
#include <utility>

namespace zono::geodesic {
namespace {

/// The front may look at a tile once for so many of the grid's points. It runs on one core, and
/// must not take longer than a GPU's passes would.
constexpr index_t kPointsForLook = 256;
constexpr index_t kLeastLooks = 1 << 12;

struct Stride {
  Reach points{};

  /// The least move that leaves it, in tiles.
  double length = kUnreached;
};

Stride stride_for(const TiledGrid<>& grid, const Reach& reach) {
  Stride stride;
  grid.axes.each([&](int axis) {
    const double side = grid.side(axis);
    const double points = std::max(side, 2.0 * reach.along[axis]);
    stride.points.along[axis] =
        static_cast<std::uint32_t>(std::min<double>(points, grid.extents[axis]));
    stride.length = std::min(stride.length, (points - reach.along[axis] + 1) / side);
  });
  return stride;
}

void list_around(const TiledGrid<>& grid, std::uint32_t tile, const Reach& reach,
                 std::vector<std::uint32_t>& list) {
  const Box box = tiles_around(grid, grid.position_of_tile(tile), reach);
  list.assign(1, 0);
  grid.axes.each([&](int axis) {
    const std::size_t count = list.size();
    const int width = box.high[axis] - box.low[axis] + 1;
    list.resize(count * width);
    // From the end, so that each of the lower axes' tiles is read before it is replaced.
    for (std::size_t i = count; i-- > 0;) {
      const std::uint32_t first = list[i] * grid.tiles[axis];
      for (int step = 0; step < width; ++step) {
        list[i * width + step] = first + wrapped_tile(grid, axis, box.low[axis] + step);
      }
    }
  });
}

}  // namespace

std::optional<std::vector<std::uint32_t>> follow_tile_front(const TiledGrid<>& grid,
                                                            std::span<const TileSurvey> tiles,
                                                            const Reach& reach, double limit) {
  const Stride stride = stride_for(grid, reach);
  // Where fronts meet, all d terms of a point rise at once, each by 1 / sqrt(d) of its length.
  const double length = stride.length / (kHaste * std::sqrt(static_cast<double>(grid.axes())));

  using Arrival = std::pair<double, std::uint32_t>;
  std::priority_queue<Arrival, std::vector<Arrival>, std::greater<>> front;
  std::vector<double> times(tiles.size(), kUnreached);
  const auto offer = [&](std::uint32_t tile, double time) {
    if (time <= limit && time < times[tile]) {
      front.emplace(times[tile] = time, tile);
    }
  };
  std::vector<std::uint32_t> marks(tiles.size());
  for (std::uint32_t tile = 0; tile < tiles.size(); ++tile) {
    if (tiles[tile].inverted_start != 0) {
      marks[tile] = 1;
      offer(tile, floor_of(~tiles[tile].inverted_start));
    }
  }

  std::vector<std::uint32_t> around;
  index_t looks = kLeastLooks + grid.points() / kPointsForLook;
  while (!front.empty()) {
    const auto [time, tile] = front.top();
    front.pop();
    if (time > times[tile]) {
      continue;
    }
    list_around(grid, tile, stride.points, around);
    if (looks -= std::ssize(around); looks < 0) {
      return std::nullopt;
    }
    Level pace = level_of(0);
    for (const std::uint32_t other : around) {
      pace = std::max(pace, tiles[other].pace);
    }
    for (const std::uint32_t other : around) {
      marks[other] = 1;
      offer(other, time + length / floor_of(pace));
    }
  }
  return marks;
}

}  // namespace zono::geodesic
