#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/check.hpp"
#include "core/portable.hpp"
#include "core/small_size.hpp"

namespace zono::lattice {

constexpr int kMaxDimension = 16;
constexpr int kMaxCorners = kMaxDimension + 1;
constexpr double kMaxCoordinate = 1e7;

/// Calls `body` with the number of corners of a simplex, compiled in for common dimensions.
template <class Body>
void with_corners(int dimension, const Body& body) {
  with_small_size<kMaxCorners, 3, 4, 5, 6, 7>(dimension + 1, body);
}

/// A batch of point sets. The first `grid_axes` coordinates are those of a pixel and are computed;
/// the others are stored. Without a grid they are in units of sigma already.
template <Real T>
struct Points {
  Input<T> features;  ///< (count, stored_axes)
  index_t count = 0;  ///< Over the whole batch.
  index_t per_item = 0;
  int dimension = 0;
  int grid_axes = 0;
  std::array<index_t, kMaxDimension> grid{};  ///< Extents, fastest axis first.
  std::array<double, kMaxDimension> origin{};
  std::array<double, kMaxDimension> sigma{};

  ZONO_INLINE int stored_axes() const { return dimension - grid_axes; }
  ZONO_INLINE bool is_scaled() const { return grid_axes > 0; }
  ZONO_INLINE index_t item_of(index_t point) const {
    return per_item == count ? 0 : point / per_item;
  }

  ZONO_INLINE double in_sigmas(int axis, double coordinate) const {
    return is_scaled() ? coordinate / sigma[axis] : coordinate;
  }

  /// The largest magnitude that a stored coordinate may have.
  ZONO_INLINE T limit(int axis) const {
    const double limit = is_scaled() ? kMaxCoordinate * sigma[axis] : kMaxCoordinate;
    return static_cast<T>(std::fmin(limit, double{std::numeric_limits<T>::max()}));
  }

  /// The coordinates in units of sigma, followed by zeros.
  template <class Size>
  ZONO_INLINE std::array<double, Size::kMost> load(Size corners, index_t point) const {
    std::array<double, Size::kMost> position{};
    const T* stored = features.data + point * stored_axes();
    index_t pixel = point;
    corners.each_but_last([&](int axis) {
      if (axis < grid_axes) {
        const index_t slower = pixel / grid[axis];
        position[axis] = static_cast<double>(pixel - slower * grid[axis]) + origin[axis];
        pixel = slower;
      } else {
        position[axis] = stored[axis - grid_axes];
      }
      position[axis] = in_sigmas(axis, position[axis]);
    });
    return position;
  }

  /// Fails the check for each stored coordinate of the point that is out of range.
  ZONO_INLINE void check(index_t point) const {
    for (int column = 0; column < stored_axes(); ++column) {
      const index_t index = point * stored_axes() + column;
      if (!(std::fabs(features.data[index]) <= limit(grid_axes + column))) {
        features.check.fail(index);
      }
    }
  }
};

/// A bounding box in whole sigmas. Bounds are stored so that they only grow and zeros mean empty,
/// which lets threads share a box through `atomic_max`.
struct Box {
  std::array<std::uint32_t, kMaxDimension> below;
  std::array<std::uint32_t, kMaxDimension> above;
  std::uint32_t has_bad_point;

  static constexpr double kBias = 1 << 24;

  ZONO_INLINE void include(int axis, double lowest, double highest) {
    atomic_max(below[axis], static_cast<std::uint32_t>(kBias - std::floor(lowest)));
    atomic_max(above[axis], static_cast<std::uint32_t>(kBias + std::ceil(highest)));
  }

  ZONO_INLINE void include(int axis, const Box& other) {
    atomic_max(below[axis], other.below[axis]);
    atomic_max(above[axis], other.above[axis]);
  }

  double lower(int axis) const { return kBias - below[axis]; }
  double upper(int axis) const { return above[axis] - kBias; }
};

/// Cuts points into the tiles that one block or task works on. Neighbouring points share most of
/// their corners, so the tiles of an image are patches; otherwise they are runs of the list.
/// Slots number the places in all tiles, including those that hang over the edge.
class Tiling {
 public:
  /// Points in one group of slots are consecutive, and the first ones exist if any do.
  static constexpr int kGroupSize = 32;

  Tiling() = default;

  /// Tiles have 2^size_bits slots, and patches 2^width_bits columns.
  template <Real T>
  Tiling(const Points<T>& points, int size_bits, int width_bits)
      : columns_(points.count), size_bits_(size_bits), width_bits_(size_bits) {
    constexpr index_t kLeastPatches = 4;  // Along each axis, so that few slots hang over.
    const index_t width = points.grid[0];
    if (points.grid_axes > 1 && width >= kLeastPatches << width_bits &&
        points.count / width >= kLeastPatches << (size_bits - width_bits)) {
      rows_ = points.count / width;
      columns_ = width;
      width_bits_ = width_bits;
    }
    tiles_across_ = ceil_div(columns_, index_t{1} << width_bits_);
  }

  ZONO_INLINE int tile_size() const { return 1 << size_bits_; }
  index_t tiles() const { return tiles_across_ * ceil_div(rows_, index_t{1} << height_bits()); }
  index_t slots() const { return tiles() << size_bits_; }
  ZONO_INLINE index_t tile_of(index_t slot) const { return slot >> size_bits_; }
  ZONO_INLINE index_t slot(index_t tile, int place) const { return (tile << size_bits_) + place; }

  /// The points of one tile.
  struct Patch {
    index_t first;
    index_t row_stride;
    int rows;
    int columns;
    int width_bits;

    /// -1 beyond the edge.
    ZONO_INLINE index_t point(int place) const {
      const int row = place >> width_bits;
      const int column = place - (row << width_bits);
      return row < rows && column < columns ? first + row * row_stride + column : -1;
    }

    /// How many points the group that starts at `place` has.
    ZONO_INLINE int group_size(int place) const {
      const int column = place & ((1 << width_bits) - 1);
      return point(place) < 0 ? 0 : std::min(columns - column, int{kGroupSize});
    }
  };

  ZONO_INLINE Patch patch(index_t tile) const {
    const index_t down = rows_ == 1 ? 0 : tile / tiles_across_;
    const index_t row = down << height_bits();
    const index_t column = (tile - down * tiles_across_) << width_bits_;
    return {.first = row * columns_ + column,
            .row_stride = columns_,
            .rows = static_cast<int>(std::min<index_t>(rows_ - row, 1 << height_bits())),
            .columns = static_cast<int>(std::min<index_t>(columns_ - column, 1 << width_bits_)),
            .width_bits = width_bits_};
  }

  /// -1 beyond the edge.
  ZONO_INLINE index_t point(index_t slot) const {
    return patch(tile_of(slot)).point(static_cast<int>(slot & (tile_size() - 1)));
  }

 private:
  ZONO_INLINE int height_bits() const { return size_bits_ - width_bits_; }

  index_t rows_ = 1;
  index_t columns_ = 0;
  index_t tiles_across_ = 0;
  int size_bits_ = 0;
  int width_bits_ = 0;
};

}  // namespace zono::lattice
