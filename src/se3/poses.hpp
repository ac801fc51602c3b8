#pragma once

// How poses enter, and their distance.

#include <cmath>

#include "core/math/pose.hpp"
#include "so3/metric.hpp"
#include "so3/rotations.hpp"

namespace zono::se3 {

struct ReadPose {
  Vector3 place;

  /// Scalar last, and of the length that it was given.
  std::array<double, 4> quaternion;

  bool is_bad;

  ZONO_INLINE so3::Rotations rotation() const { return {Reals(quaternion.data()), {}}; }
};

/// An argument of shape (n, 7) or (n, 4, 4).
struct Poses {
  Reals data;

  /// It fails at an entry of a row, but with the number of a matrix.
  Check check;

  bool are_matrices;
  bool is_scalar_first;

  /// With its place rounded to `T`. A bad one is reported, and stands for the identity.
  template <Real T = double>
  ZONO_INLINE ReadPose read(index_t i) const {
    ReadPose pose = are_matrices ? read_matrix(i) : read_row(i);
    each<3>([&](int axis) {
      pose.place[axis] = static_cast<T>(pose.place[axis]);
      if (!std::isfinite(pose.place[axis])) {
        check.fail(are_matrices ? i : 7 * i + axis);
        pose.is_bad = true;
      }
    });
    return pose.is_bad ? ReadPose{{}, {0, 0, 0, 1}, true} : pose;
  }

 private:
  ZONO_INLINE ReadPose read_row(index_t i) const {
    ReadPose pose{{data[7 * i], data[7 * i + 1], data[7 * i + 2]}, {}, false};
    bool is_zero = true;
    each<4>([&](int axis) {
      const index_t entry = 7 * i + 3 + (is_scalar_first ? (axis + 1) % 4 : axis);
      pose.quaternion[axis] = data[entry];
      is_zero &= data[entry] == 0;
      if (!std::isfinite(data[entry]) || (is_zero && axis == 3)) {
        check.fail(entry);
        pose.is_bad = true;
      }
    });
    return pose;
  }

  ZONO_INLINE ReadPose read_matrix(index_t i) const {
    const auto entry = [&](int row, int column) { return data[16 * i + 4 * row + column]; };
    Rotation rotation;
    each<3, 3>([&](int row, int column) { rotation(row, column) = entry(row, column); });
    const bool is_rigid = is_near_rotation(rotation) && has_last_row_of_pose(entry);
    if (!is_rigid) {
      check.fail(i);
    }
    return {{entry(0, 3), entry(1, 3), entry(2, 3)}, quaternion_of(rotation).components, !is_rigid};
  }
};

/// Of any size that a double holds.
ZONO_INLINE double length_of(const Vector3& shift) {
  const double square = squared_norm(shift);
  if (square > 0x1p-900 && square < 0x1p900) {
    return std::sqrt(square);
  }
  const double gain = square < 1 ? 0x1p600 : 0x1p-600;
  return std::sqrt(squared_norm(gain * shift)) / gain;
}

struct Pairs {
  Poses p;
  Poses q;
  index_t count;
  so3::Group<double> group;
  double weight;
};

template <class AnyBackend, Real T>
void measure_pairs(const AnyBackend& backend, const Pairs& pairs, T* out);

}  // namespace zono::se3
