#pragma once

// How tiles learn that values which they read have changed, and in which order they are visited.

#include <bit>
#include <cstdint>

#include "core/math/atomics.hpp"
#include "geodesic/graph.hpp"

namespace zono::geodesic {

/// The leading bits of a number, in the order of the numbers. Lower levels are visited first.
using Level = std::uint32_t;

constexpr Level kIdle = ~Level{0};

ZONO_INLINE Level level_of(double value) {
  const auto bits = static_cast<Level>(std::bit_cast<std::uint64_t>(value) >> 32);
  return bits >> 31 != 0 ? ~bits : bits | Level{1} << 31;
}

/// The least number of a level.
inline double floor_of(Level level) {
  const std::uint64_t rank = std::uint64_t{level} << 32;
  return std::bit_cast<double>(rank >> 63 != 0 ? rank ^ std::uint64_t{1} << 63 : ~rank);
}

/// For each tile of each problem, the lowest level of the values that are given in it. It is
/// inverted, so that 0 is none.
struct News {
  Level* inverted;
  index_t tiles;

  ZONO_INLINE Level& at(index_t problem, Slot slot) const {
    return inverted[problem * tiles + (slot >> TiledGrid<>::kTileBits)];
  }

  ZONO_INLINE void report(index_t problem, Slot slot, double value) const {
    atomic_raise(at(problem, slot), ~level_of(value));
  }
};

/// Owns news, of which there are none at first.
class NewsBoard {
 public:
  template <class AnyBackend>
  NewsBoard(const AnyBackend& backend, const TiledGrid<>& grid, index_t problems)
      : levels_(zeros<Level>(backend, problems * grid.tile_count())),
        news_{levels_.data(), grid.tile_count()} {}

  const News& news() const { return news_; }

 private:
  Array<Level, 1> levels_;
  News news_;
};

/// The first and last of the tiles that lie within so many points of one. Along a periodic axis
/// their positions are not wrapped.
ZONO_INLINE std::array<int, 2> tiles_along(const TiledGrid<>& grid, int axis, int position,
                                           std::uint32_t points) {
  const int bits = grid.side_bits[axis];
  const index_t extent = grid.extents[axis];
  const index_t first = index_t{position} << bits;
  const index_t low = first - points;
  const index_t high = lesser(first + grid.side(axis), extent) - 1 + points;
  const bool wraps = grid.is_periodic(axis);
  return {static_cast<int>(low < 0 && wraps ? ((low + extent) >> bits) - grid.tiles[axis]
                                            : greater(low, index_t{0}) >> bits),
          static_cast<int>(high >= extent && wraps ? ((high - extent) >> bits) + grid.tiles[axis]
                                                   : lesser(high, extent - 1) >> bits)};
}

ZONO_INLINE Box tiles_around(const TiledGrid<>& grid, const Point& position, const Reach& reach) {
  Box box;
  grid.axes.each([&](int axis) {
    const auto [low, high] = tiles_along(grid, axis, position[axis], reach.along[axis]);
    box.low[axis] = low;
    box.high[axis] = high;
  });
  return box;
}

/// For a position that lies at most a period outside the grid.
ZONO_INLINE int wrapped_tile(const TiledGrid<>& grid, int axis, int position) {
  position += position < 0 ? grid.tiles[axis] : 0;
  return position >= grid.tiles[axis] ? position - grid.tiles[axis] : position;
}

ZONO_INLINE std::uint32_t tile_at(const TiledGrid<>& grid, const Point& position) {
  std::uint32_t tile = 0;
  grid.axes.each(
      [&](int axis) { tile = tile * grid.tiles[axis] + wrapped_tile(grid, axis, position[axis]); });
  return tile;
}

/// A call for a visit. Tiles are counted through all problems.
struct Visit {
  std::uint32_t tile;

  /// That of the lowest value that has changed for it; `kIdle` if there is nothing to visit.
  Level level;
};

}  // namespace zono::geodesic
