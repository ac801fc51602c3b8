#pragma once

#include "core/math/matrix.hpp"
#include "core/math/quaternion.hpp"

namespace zono {

using Rotation = Matrix<double, 3>;

/// Of a quaternion (v, w) of any length: (2 (v v^T + w [v]x) + (w^2 - |v|^2) I) / |q|^2.
ZONO_INLINE Rotation rotation_of(const Quaternion<double>& q) {
  const Vector3 v = {q[0], q[1], q[2]};
  const double w = q[kScalar];
  const double scale = 2 / (squared_norm(v) + w * w);
  const Rotation crossing = {{0, -v[2], v[1], v[2], 0, -v[0], -v[1], v[0], 0}};
  Rotation rotation;
  each<3, 3>([&](int i, int j) {
    rotation(i, j) = i == j ? scale * w * w - 1 + scale * (v[i] * v[i])
                            : scale * (v[i] * v[j] + w * crossing(i, j));
  });
  return rotation;
}

/// Of the angle that turns one into the other.
ZONO_INLINE double cosine_between(const Rotation& a, const Rotation& b) {
  double trace = 0;
  each<3>([&](int i) { trace += dot(a.row(i), b.row(i)); });
  return (trace - 1) / 2;
}

/// A rigid motion.
struct Pose {
  Rotation rotation;
  Vector3 translation;

  ZONO_INLINE Vector3 operator*(const Vector3& point) const {
    return rotation * point + translation;
  }

  /// `first`, and then this one.
  ZONO_INLINE Pose operator*(const Pose& first) const {
    return {rotation * first.rotation, *this * first.translation};
  }
};

}  // namespace zono
