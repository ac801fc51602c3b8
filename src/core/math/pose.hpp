#pragma once

#include "core/math/matrix.hpp"
#include "core/math/quaternion.hpp"
#include "core/math/scalars.hpp"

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

/// How far the entries of M^T M, or of a pose's last row, may lie from the identity's.
constexpr double kRigidTolerance = 1e-3;

/// False for a mirror, and if an entry is NaN.
ZONO_INLINE bool is_near_rotation(const Rotation& matrix) {
  const Rotation squared = transposed(matrix) * matrix;
  bool is_near = dot(matrix.row(0), cross(matrix.row(1), matrix.row(2))) > 0;
  each<3, 3>([&](int i, int j) {
    is_near &= std::abs(squared(i, j) - (i == j ? 1 : 0)) <= kRigidTolerance;
  });
  return is_near;
}

/// Of the (4, 4) matrix whose entries `entry(i, j)` gives.
template <class Entry>
ZONO_INLINE bool has_last_row_of_pose(const Entry& entry) {
  bool is_near = true;
  each<4>([&](int j) { is_near &= std::abs(entry(3, j) - (j == 3 ? 1 : 0)) <= kRigidTolerance; });
  return is_near;
}

/// The unit quaternion of the rotation that is nearest to a matrix which `is_near_rotation`.
///
/// The table below is 4 q q^T for a rotation, and in general has that q as its leading eigenvector
/// (Bar-Itzhack 2000). Its other eigenvalues are about as small as the matrix's error. So the row
/// with the greatest diagonal entry is near q (Shepperd 1978), and each product squares its error.
ZONO_INLINE Quaternion<double> quaternion_of(const Rotation& m) {
  const double trace = m(0, 0) + m(1, 1) + m(2, 2);
  Matrix<double, 4> table;
  each<3>([&](int i) {
    each<3>([&](int j) { table(i, j) = m(i, j) + m(j, i) + (i == j ? 1 - trace : 0); });
    table(i, 3) = table(3, i) = m((i + 2) % 3, (i + 1) % 3) - m((i + 1) % 3, (i + 2) % 3);
  });
  table(3, 3) = 1 + trace;
  Vector<double, 4> q = table.row(3);
  double greatest = table(3, 3);
  each<3>([&](int i) {
    q = table(i, i) > greatest ? table.row(i) : q;
    greatest = greater(greatest, table(i, i));
  });
  q = table * (table * q);
  return {(1 / std::sqrt(squared_norm(q)) * q).entries};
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

ZONO_INLINE Pose inverse_of(const Pose& pose) {
  const Rotation back = transposed(pose.rotation);
  return {back, -1.0 * (back * pose.translation)};
}

}  // namespace zono
