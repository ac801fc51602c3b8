#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "core/call/check.hpp"
#include "core/call/shape.hpp"
#include "core/math/small_size.hpp"
#include "core/math/vector.hpp"
#include "zono/geodesic.hpp"

namespace zono::geodesic {

/// Axes that a grid lacks hold 0.
using Point = std::array<std::int32_t, kMaxDimension>;

/// A point's place in the solvers' arrays: its tile, and then its place in the tile.
using Slot = std::uint32_t;

constexpr Slot kNoSlot = ~Slot{0};

/// A tile has 2 to this power points: a GPU's threads in a block, or what keeps a core busy for
/// much longer than it takes to find the next.
constexpr int kGpuTileBits = 8;
constexpr int kCpuTileBits = 10;

using AnyDimension = SmallSize<kMaxDimension, false>;

/// A place between the points of a grid, or a direction, in index units.
template <class Axes = AnyDimension>
using Position = Vector<double, Axes::kMost>;

template <class Axes = AnyDimension>
ZONO_INLINE Position<Axes> position_of(const Point& point) {
  Position<Axes> position;
  each<Axes::kMost>([&](int axis) { position[axis] = point[axis]; });
  return position;
}

/// The point whose cube holds a position.
template <int d>
ZONO_INLINE Point nearest_to(const Vector<double, d>& position) {
  Point point{};
  each<d>([&](int axis) { point[axis] = static_cast<std::int32_t>(std::rint(position[axis])); });
  return point;
}

/// A grid cut into equal boxes. Tiles at the far ends reach past it.
/// `Axes` is a `SmallSize`: code that knows the dimension passes an exact one.
template <class Axes = AnyDimension>
struct TiledGrid {
  Axes axes{Axes::kMost};
  Point extents{};
  Point tiles{};

  /// A tile's side is 2 to this power.
  Point side_bits{};

  /// A bit for each axis.
  unsigned periodic = 0;

  template <class Other>
  ZONO_INLINE TiledGrid<Other> as() const {
    return {Other(axes()), extents, tiles, side_bits, periodic};
  }

  /// Loops know their device. Host code that plans for a GPU must ask `tile_bits`.
  static constexpr int kTileBits = kIsOnGpu ? kGpuTileBits : kCpuTileBits;

  ZONO_INLINE int tile_bits() const {
    int bits = 0;
    axes.each([&](int axis) { bits += side_bits[axis]; });
    return kIsOnGpu ? kTileBits : bits;
  }

  ZONO_INLINE index_t points() const {
    index_t count = 1;
    axes.each([&](int axis) { count *= extents[axis]; });
    return count;
  }

  ZONO_INLINE index_t tile_count() const {
    index_t count = 1;
    axes.each([&](int axis) { count *= tiles[axis]; });
    return count;
  }

  ZONO_INLINE index_t slots() const { return tile_count() << tile_bits(); }

  ZONO_INLINE int side(int axis) const { return 1 << side_bits[axis]; }

  ZONO_INLINE bool is_periodic(int axis) const { return (periodic >> axis & 1) != 0; }

  /// The image that lies in the grid along the periodic axes.
  ZONO_INLINE Point wrapped(Point point) const {
    if (periodic != 0) {
      axes.each([&](int axis) {
        if (is_periodic(axis) && (point[axis] < 0 || point[axis] >= extents[axis])) {
          point[axis] %= extents[axis];
          point[axis] += point[axis] < 0 ? extents[axis] : 0;
        }
      });
    }
    return point;
  }

  /// The shortest of the images of a displacement.
  ZONO_INLINE Position<Axes> shortest(Position<Axes> move) const {
    axes.each([&](int axis) {
      if (is_periodic(axis)) {
        move[axis] -= extents[axis] * std::rint(move[axis] / extents[axis]);
      }
    });
    return move;
  }

  ZONO_INLINE bool admits(int axis, double coordinate) const {
    return coordinate >= 0 &&
           (is_periodic(axis) ? coordinate < extents[axis] : coordinate <= extents[axis] - 1);
  }

  /// Reads the `row`-th position of an array. One outside the grid fails the check, and gives none.
  template <class Entries>
  ZONO_INLINE bool read(const Entries& entries, index_t row, const Check& check,
                        Position<Axes>& position) const {
    bool is_inside = true;
    position = {};
    axes.each([&](int axis) {
      position[axis] = static_cast<double>(entries[row * axes() + axis]);
      if (!admits(axis, position[axis])) {
        check.fail(row * axes() + axis);
        is_inside = false;
      }
    });
    return is_inside;
  }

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

  ZONO_INLINE Point point_of_index(index_t index) const {
    Point point{};
    auto rest = static_cast<std::uint32_t>(index);
    each_backwards([&](int axis) {
      point[axis] = static_cast<std::int32_t>(rest % extents[axis]);
      rest /= extents[axis];
    });
    return point;
  }

  /// Calls `body(index)` for the point's neighbours ahead along each axis, and with two sides also
  /// behind. Where the grid ends, the point stands in for its neighbour.
  template <int kSides, class Body>
  ZONO_INLINE void for_each_neighbour(const Point& point, const Body& body) const {
    const index_t index = index_of(point);
    index_t stride = 1;
    each_backwards([&](int axis) {
      const int last = extents[axis] - 1;
      each<kSides>([&](int side) {
        const bool is_at_end = point[axis] == (side == 0 ? last : 0);
        const int around = is_periodic(axis) ? -last : 0;
        const int steps = is_at_end ? around : 1;
        body(index + (side == 0 ? steps : -steps) * stride);
      });
      stride *= extents[axis];
    });
  }

  /// Of the point's image in the grid, or `kNoSlot`.
  ZONO_INLINE Slot find(const Point& point) const {
    const Point image = wrapped(point);
    return contains(image) ? slot_of(image) : kNoSlot;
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

  ZONO_INLINE Point point_in(const Point& tile, Slot slot) const {
    Point point = position_in_tile(slot);
    axes.each([&](int axis) { point[axis] += tile[axis] << side_bits[axis]; });
    return point;
  }

  ZONO_INLINE Point point_at(Slot slot) const {
    return point_in(position_of_tile(slot >> kTileBits), slot);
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
TiledGrid<> tile_grid(const Shape& shape, int tile_bits);

/// `point + sign * offset`. A sum that overflows is outside every grid.
template <class Axes = AnyDimension>
ZONO_INLINE Point moved(Point point, const Point& offset, int sign = 1) {
  each<Axes::kMost>([&](int axis) {
    point[axis] = static_cast<std::int32_t>(static_cast<unsigned>(point[axis]) +
                                            static_cast<unsigned>(sign * offset[axis]));
  });
  return point;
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
