#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/call/check.hpp"
#include "core/math/atomics.hpp"
#include "core/math/small_size.hpp"

namespace zono::lattice {

constexpr int kMaxDimension = 16;
constexpr int kMaxCorners = kMaxDimension + 1;
constexpr double kMaxCoordinate = 1e7;

/// In more dimensions the lattice is rough, since few of a vertex's neighbours exist.
constexpr int kMaxSmoothDimension = 8;

/// Calls `body` with the number of corners of a simplex, compiled in for common dimensions.
template <class Body>
void with_corners(int dimension, const Body& body) {
  with_small_size<kMaxCorners, 2, 3, 4, 5, 6, 7>(dimension + 1, body);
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
  index_t items() const { return count == 0 ? 0 : count / per_item; }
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
    const index_t start = point * stored_axes() - grid_axes;
    corners.each_but_last(
        [&](int axis) { position[axis] = axis < grid_axes ? 0 : features.data[start + axis]; });
    if (is_scaled()) {
      index_t pixel = point;
      corners.each_but_last([&](int axis) {
        if (axis < grid_axes) {
          const index_t slower = pixel / grid[axis];
          position[axis] = static_cast<double>(pixel - slower * grid[axis]) + origin[axis];
          pixel = slower;
        }
        position[axis] /= sigma[axis];
      });
    }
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

}  // namespace zono::lattice
