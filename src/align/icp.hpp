#pragma once

// Iterative closest points: Gauss-Newton steps on weighted distances from points to planes.

#include <bit>
#include <cmath>

#include "align/scene.hpp"
#include "core/math/eigen.hpp"
#include "core/math/ldl.hpp"
#include "core/math/scalars.hpp"

namespace zono::align {

/// A small turn, and then a shift.
constexpr int kFreedoms = 6;

using Motion = Vector<double, kFreedoms>;
using Stiffness = Symmetric<double, kFreedoms>;

/// Normals that agree less belong to different surfaces.
constexpr double kLeastCosine = 0.7;

/// The weight of a match, where `width` is the residual that still counts.
ZONO_INLINE double bell(double square, double width) {
  return std::exp(-square / (2 * width * width));
}

/// How far each freedom moves the point at `lever` in a direction.
ZONO_INLINE Motion slopes_of(const Vector3& lever, const Vector3& direction) {
  const Vector3 moment = cross(lever, direction);
  return {moment[0], moment[1], moment[2], direction[0], direction[1], direction[2]};
}

ZONO_INLINE void add_square(Stiffness& sum, const Motion& slopes, double weight) {
  each_in_triangle<kFreedoms>(
      [&](int i, int j) { sum(i, j) = multiply_add(weight * slopes[i], slopes[j], sum(i, j)); });
}

ZONO_INLINE Rotation turn_of(const Motion& motion, double gain = 1) {
  return rotation_of({gain * motion[0], gain * motion[1], gain * motion[2], 2});
}

ZONO_INLINE Vector3 shift_of(const Motion& motion) { return {motion[3], motion[4], motion[5]}; }

struct NormalEquations {
  Stiffness matrix{};
  Motion side{};

  ZONO_INLINE void add(const Motion& slopes, double residual, double weight) {
    add_square(matrix, slopes, weight);
    side = side + (weight * residual) * slopes;
  }

  ZONO_INLINE Motion solve(double damping) const {
    Stiffness factors = matrix;
    each<kFreedoms>([&](int i) { factors(i, i) += damping; });
    factorise_ldl(factors);
    return solve_ldl(factors, side);
  }
};

/// The normals n and m of a match, as their mean and half their difference. Noise makes even a
/// plane's normals resist a slide, but the two clouds' noise cancels in
/// J(n) J(m)^T + J(m) J(n)^T = 2 (J(mean) J(mean)^T - J(half) J(half)^T).
struct NormalPair {
  Vector3 mean;
  Vector3 half;

  ZONO_INLINE NormalPair(const Vector3& n, const Vector3& m)
      : mean(0.5 * (n + std::copysign(1.0, dot(n, m)) * m)), half(n - mean) {}
};

[[gnu::noinline]] ZONO_HOST_DEVICE inline Eigenpairs<double, kFreedoms> modes_of(Stiffness matrix) {
  return eigenpairs(matrix);
}

/// Adds up a struct of doubles over a group.
template <class AnyGroup, class Doubles>
ZONO_INLINE Doubles sum_over(const AnyGroup& group, const Doubles& own) {
  using Entries = std::array<double, sizeof(Doubles) / sizeof(double)>;
  return std::bit_cast<Doubles>(group.sum(std::bit_cast<Entries>(own)));
}

/// The width falls geometrically.
struct Schedule {
  int steps;
  double first_width;
  double last_width;

  ZONO_INLINE double width(int step) const {
    const double progress = lesser(step / (steps - 1.0), 1.0);
    return first_width * std::pow(last_width / first_width, progress);
  }
};

}  // namespace zono::align
