#pragma once

// Iterative closest points: Gauss-Newton steps on weighted distances from points to planes.

#include <cmath>

#include "align/search.hpp"
#include "core/math/ldl.hpp"
#include "core/math/scalars.hpp"

namespace zono::align {

/// The normal equations for a small turn and a shift.
class Equations {
 public:
  /// `moved` is a source point in the present pose, and `width` the residual that still counts.
  /// `grip` is how much the distance between the two points weighs beside that to the plane.
  ZONO_INLINE void add(const Surfel& moved, const Surfel& match, double width, double grip) {
    constexpr double kLeastCosine = 0.7;
    if (std::abs(dot(moved.normal, match.normal)) <= kLeastCosine) {
      return;
    }
    const Vector3 gap = match.position - moved.position;
    const auto bell = [&](double square) { return std::exp(-square / (2 * width * width)); };
    const double residual = dot(match.normal, gap);
    const double weight = bell(residual * residual);
    add_row(moved.position, match.normal, residual, weight);
    sums_.entries.back() += weight;
    if (grip > 0) {
      add_row(moved.position, {1, 0, 0}, gap[0], grip * weight);
      add_row(moved.position, {0, 1, 0}, gap[1], grip * weight);
      add_row(moved.position, {0, 0, 1}, gap[2], grip * weight);
      sums_.entries.back() += grip * bell(squared_norm(gap));
    }
  }

  template <class AnyGroup>
  ZONO_INLINE void sum_over(const AnyGroup& group) {
    sums_.entries = group.sum(sums_.entries);
  }

  ZONO_INLINE double weight() const { return sums_.entries.back(); }

  /// The damping leaves alone what the surfaces do not fix, such as a slide along a plane.
  ZONO_INLINE Pose improve(const Pose& pose) const {
    Symmetric<double, kUnknowns> normal;
    Vector<double, kUnknowns> side;
    each_in_triangle<kUnknowns>([&](int i, int j) { normal(i, j) = sums_(i, j); });
    each<kUnknowns>([&](int i) {
      normal(i, i) += 1e-3 * weight() + 1e-9;
      side[i] = sums_(kUnknowns, i);
    });
    factorise_ldl(normal);
    const auto step = solve_ldl(normal, side);
    return Pose{rotation_of({step[0], step[1], step[2], 2}), {step[3], step[4], step[5]}} * pose;
  }

 private:
  static constexpr int kUnknowns = 6;

  ZONO_INLINE void add_row(const Vector3& point, const Vector3& along, double residual,
                           double weight) {
    const Vector3 lever = cross(point, along);
    const std::array row = {lever[0], lever[1], lever[2], along[0], along[1], along[2], residual};
    each<kUnknowns + 1, kUnknowns>([&](int i, int j) {
      if (j <= i) {
        sums_(i, j) += weight * row[i] * row[j];
      }
    });
  }

  /// The last row is the right-hand side, and ends with the sum of the weights.
  Symmetric<double, kUnknowns + 1> sums_{};
};

/// The width falls geometrically. One more pass at the last width gives the merit.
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
