#pragma once

#include <array>
#include <cstdint>

#include "core/call/shape.hpp"
#include "core/math/small_size.hpp"
#include "zono/geodesic.hpp"

namespace zono::geodesic {

/// Axes that a grid lacks hold 0.
using Point = std::array<std::int32_t, kMaxDimension>;

/// A point's place in the solvers' arrays: its tile, and then its place in the tile.
using Slot = std::uint32_t;

constexpr Slot kNoSlot = ~Slot{0};
constexpr int kTileBits = 8;
constexpr int kTileSize = 1 << kTileBits;

using AnyDimension = SmallSize<kMaxDimension, false>;

/// A grid cut into boxes of `kTileSize` points. Tiles at the far ends reach past it.
/// `Axes` is a `SmallSize`: code that knows the dimension passes an exact one.
template <class Axes = AnyDimension>
struct TiledGrid {
  Axes axes;
  Point extents{};
  Point tiles{};

  /// A tile's side is 2 to this power.
  Point side_bits{};

  template <int d>
  ZONO_INLINE TiledGrid<SmallSize<d, true>> exactly() const {
    return {SmallSize<d, true>(d), extents, tiles, side_bits};
  }

  ZONO_INLINE index_t tile_count() const {
    index_t count = 1;
    axes.each([&](int axis) { count *= tiles[axis]; });
    return count;
  }

  ZONO_INLINE index_t slots() const { return tile_count() * kTileSize; }

  ZONO_INLINE int side(int axis) const { return 1 << side_bits[axis]; }

  ZONO_INLINE bool contains(const Point& point) const {
    bool is_inside = true;
    axes.each([&](int axis) {
      is_inside &= static_cast<unsigned>(point[axis]) < static_cast<unsigned>(extents[axis]);
    });
    return is_inside;
  }

  /// The place in a row-major array.
  ZONO_INLINE index_t index_of(const Point& point) const {
    index_t index = 0;
    axes.each([&](int axis) { index = index * extents[axis] + point[axis]; });
    return index;
  }

  ZONO_INLINE Slot slot_of(const Point& point) const {
    Slot tile = 0;
    Slot place = 0;
    axes.each([&](int axis) {
      tile = tile * tiles[axis] + (point[axis] >> side_bits[axis]);
      place = place << side_bits[axis] | (point[axis] & (side(axis) - 1));
    });
    return tile << kTileBits | place;
  }

  /// Counted in tiles.
  ZONO_INLINE Point position_of_tile(std::uint32_t tile) const {
    Point position{};
    each_backwards([&](int axis) {
      position[axis] = static_cast<std::int32_t>(axis == 0 ? tile : tile % tiles[axis]);
      tile /= tiles[axis];
    });
    return position;
  }

  ZONO_INLINE Point position_in_tile(Slot slot) const {
    Point position{};
    each_backwards([&](int axis) {
      position[axis] = static_cast<std::int32_t>(slot & (side(axis) - 1));
      slot >>= side_bits[axis];
    });
    return position;
  }

  ZONO_INLINE Point point_at(Slot slot) const {
    const Point tile = position_of_tile(slot >> kTileBits);
    Point point = position_in_tile(slot);
    axes.each([&](int axis) { point[axis] += tile[axis] << side_bits[axis]; });
    return point;
  }

  template <class Body>
  ZONO_INLINE void each_backwards(const Body& body) const {
    each<Axes::kMost>([&](int from_last) {
      if (const int axis = Axes::kMost - 1 - from_last; axis < axes()) {
        body(axis);
      }
    });
  }
};

/// Makes the tiles as near to cubes as the shape allows.
TiledGrid<> tile_grid(const Shape& shape);

/// `point + sign * offset`. A sum that overflows is outside every grid.
ZONO_INLINE Point moved(Point point, const Point& offset, int sign = 1) {
  each<kMaxDimension>([&](int axis) {
    point[axis] = static_cast<std::int32_t>(static_cast<unsigned>(point[axis]) +
                                            static_cast<unsigned>(sign * offset[axis]));
  });
  return point;
}

ZONO_INLINE Point offset_between(const Point& from, const Point& to) {
  Point offset;
  each<kMaxDimension>([&](int axis) { offset[axis] = to[axis] - from[axis]; });
  return offset;
}

/// The points from `low` to `high`, both included.
struct Box {
  Point low{};
  Point high{};

  ZONO_INLINE std::uint32_t size() const {
    std::uint32_t count = 1;
    each<kMaxDimension>([&](int axis) { count *= high[axis] - low[axis] + 1; });
    return count;
  }

  ZONO_INLINE Point operator[](std::uint32_t number) const {
    Point point = low;
    each<kMaxDimension>([&](int axis) {
      if (const std::uint32_t extent = high[axis] - low[axis] + 1; extent > 1) {
        point[axis] += static_cast<std::int32_t>(number % extent);
        number /= extent;
      }
    });
    return point;
  }
};

}  // namespace zono::geodesic
