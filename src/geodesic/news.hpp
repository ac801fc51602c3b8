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

/// The tiles within reach of one. Along periodic axes their positions are not wrapped.
ZONO_INLINE Box tiles_around(const TiledGrid<>& grid, const Point& position, const Reach& reach) {
  Box box;
  grid.axes.each([&](int axis) {
    const int bits = grid.side_bits[axis];
    const index_t extent = grid.extents[axis];
    const index_t first = index_t{position[axis]} << bits;
    const index_t low = first - reach.along[axis];
    const index_t high = lesser(first + grid.side(axis), extent) - 1 + reach.along[axis];
    const bool wraps = grid.is_periodic(axis);
    box.low[axis] = static_cast<int>(low < 0 && wraps ? ((low + extent) >> bits) - grid.tiles[axis]
                                                      : greater(low, index_t{0}) >> bits);
    box.high[axis] =
        static_cast<int>(high >= extent && wraps ? ((high - extent) >> bits) + grid.tiles[axis]
                                                 : lesser(high, extent - 1) >> bits);
  });
  return box;
}

/// For a position that lies at most a period outside the grid.
ZONO_INLINE std::uint32_t tile_at(const TiledGrid<>& grid, const Point& position) {
  std::uint32_t tile = 0;
  grid.axes.each([&](int axis) {
    int at = position[axis];
    at += at < 0 ? grid.tiles[axis] : 0;
    at -= at >= grid.tiles[axis] ? grid.tiles[axis] : 0;
    tile = tile * grid.tiles[axis] + at;
  });
  return tile;
}

/// The levels of what a visit to a tile has changed.
struct Changes {
  /// From how far the tile is read.
  Reach audience;

  /// Of the tile, and of its last point within it.
  Point position;
  Point last;

  Level lowest;

  /// The lowest that can be read from beyond each face.
  std::array<std::array<Level, 2>, kMaxDimension> faces;

  ZONO_INLINE void clear(const TiledGrid<>& grid, std::uint32_t tile, const Reach& reach) {
    audience = reach;
    position = grid.position_of_tile(tile);
    lowest = kIdle;
    grid.axes.each([&](int axis) {
      last[axis] =
          lesser(grid.side(axis), grid.extents[axis] - (position[axis] << grid.side_bits[axis])) -
          1;
      faces[axis] = {kIdle, kIdle};
    });
  }

  /// Whether the point at this place in the tile can be read from beyond a face.
  ZONO_INLINE bool shows(const Point& at, int axis, int side) const {
    return static_cast<std::uint32_t>(side == 0 ? at[axis] : last[axis] - at[axis]) <
           audience.along[axis];
  }

  /// A bound below the changes that the tile at `to` can read.
  ZONO_INLINE Level seen_from(const Point& to) const {
    Level level = lowest;
    std::uint32_t axes = 0;
    each<kMaxDimension>([&](int axis) {
      if (to[axis] != position[axis]) {
        level = greater(level, faces[axis][to[axis] > position[axis] ? 1 : 0]);
        ++axes;
      }
    });
    return axes <= audience.axes ? level : kIdle;
  }
};

/// A call for a visit. Tiles are counted through all problems.
struct Visit {
  std::uint32_t tile;

  /// That of the lowest value that has changed for it; `kIdle` if there is nothing to visit.
  Level level;
};

}  // namespace zono::geodesic
