#include "geodesic/region.hpp"

#include <algorithm>

#include "core/parallel/group.hpp"
#include "core/parallel/select.hpp"
#include "geodesic/common/slots.hpp"

namespace zono::geodesic {
namespace {

/// The greatest of each, as levels. Speeds and reaches are in points along each axis.
struct Bounds {
  std::array<Level, kMaxDimension> speeds;
  std::array<Level, kMaxDimension> reaches;
  Level inverted_start;
};

/// A move of radius 1 takes at least 1 - |w|, and no term's radius exceeds the root of the trace.
struct Survey {
  Medium medium;
  Bounds* bounds;

  /// Those of every cost.
  Position<> inverse_stretch;

  template <class Axes>
  ZONO_INLINE Position<Axes> axis_spans() const {
    Position<Axes> spans;
    each<Axes::kMost>([&](int axis) { spans[axis] = inverse_stretch[axis]; });
    return spans;
  }

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const Norm<Axes> norm =
        grid.contains(site.point)
            ? medium.checked_norm(grid.axes, site.problem, grid.index_of(site.point))
            : Medium::impassable<Axes>();
    const double trace = trace_of(norm);
    const Position<Axes> spans =
        medium.is_diagonal() ? axis_spans<Axes>() : spans_of(grid.axes, norm);
    const double speed = 1 / (norm.unit * (1 - norm.current));
    grid.axes.each([&](int axis) {
      raise_together(bounds->speeds[axis], level_of(spans[axis] * speed));
      raise_together(bounds->reaches[axis],
                     level_of(medium.is_diagonal() ? 1 : spans[axis] * std::sqrt(trace)));
    });
  }
};

/// The least number of a level.
double floor_of(Level level) {
  const std::uint64_t rank = std::uint64_t{level} << 32;
  return std::bit_cast<double>(rank >> 63 != 0 ? rank ^ std::uint64_t{1} << 63 : ~rank);
}

}  // namespace

template <class AnyBackend>
Array<std::uint32_t, 1> tiles_within(const AnyBackend& backend, const Medium& medium,
                                     index_t problems, const News& news, double limit, int hops) {
  const TiledGrid<>& grid = medium.grid;
  const index_t tiles = grid.tile_count();
  auto found = zeros<Bounds>(backend, 1);
  Survey survey{medium, found.data(), {}};
  grid.axes.each([&](int axis) { survey.inverse_stretch[axis] = 1 / medium.stretch[axis]; });
  const bool is_uniform = medium.metric_strides.point == 0 && medium.drift_strides.point == 0 &&
                          medium.walls == nullptr;
  for_each_slot_unrolled(backend, "geodesic.survey", grid, {nullptr, is_uniform ? 1 : tiles},
                         medium.is_shared ? 1 : problems, survey, 16);

  auto marks = zeros<std::uint32_t>(backend, tiles);
  const auto mark = [=, out = marks.data(), bounds = found.data()] ZONO_ANYWHERE(index_t tile) {
    if (news.inverted[tile] != 0) {
      atomic_raise(out[tile % tiles], 1U);
      atomic_raise(bounds->inverted_start, news.inverted[tile]);
    }
  };
  for_each(backend, "geodesic.starts", problems * tiles, mark);

  const Bounds bounds = fetch(backend, found.data());
  const double time = bounds.inverted_start == 0 ? 0 : limit - floor_of(~bounds.inverted_start);
  auto widened = backend.template allocate<std::uint32_t>(tiles);
  for (int axis = 0; axis < grid.axes(); ++axis) {
    // Second order may run a little ahead of the greatest speed.
    constexpr double kHaste = 1.05;
    const double points = kHaste * std::max(time, 0.0) * floor_of(bounds.speeds[axis]) +
                          hops * floor_of(bounds.reaches[axis]);
    Reach reach{};
    reach.along[axis] =
        static_cast<std::uint32_t>(points < grid.extents[axis] ? points + 1 : grid.extents[axis]);
    const auto widen = [=, from = marks.data(), to = widened.data()] ZONO_ANYWHERE(index_t tile) {
      const Box box = tiles_around(grid, grid.position_of_tile(tile), reach);
      to[tile] = 0;
      for (std::uint32_t i = 0; i < box.size() && to[tile] == 0; ++i) {
        to[tile] = from[tile_at(grid, box[i])];
      }
    };
    for_each(backend, "geodesic.widen", tiles, widen, 64);
    std::swap(marks, widened);
  }
  return select(backend, "geodesic.region", tiles,
                [is_marked = marks.data()]
                ZONO_ANYWHERE(index_t tile) { return is_marked[tile] != 0; });
}

ZONO_FOR_THIS_BACKEND(tiles_within);

}  // namespace zono::geodesic
