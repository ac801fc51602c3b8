#pragma once

// Iterative closest points: Gauss-Newton steps on weighted distances from points to planes.

#include <cmath>

#include "align/search.hpp"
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
    const Vector gap = match.position - moved.position;
    const auto bell = [&](double square) { return std::exp(-square / (2 * width * width)); };
    const double residual = dot(match.normal, gap);
    const double weight = bell(residual * residual);
    add_row(moved.position, match.normal, residual, weight);
    sums_.back() += weight;
    if (grip > 0) {
      add_row(moved.position, {1, 0, 0}, gap.x, grip * weight);
      add_row(moved.position, {0, 1, 0}, gap.y, grip * weight);
      add_row(moved.position, {0, 0, 1}, gap.z, grip * weight);
      sums_.back() += grip * bell(squared_norm(gap));
    }
  }

  template <class AnyGroup>
  ZONO_INLINE void sum_over(const AnyGroup& group) {
    sums_ = group.sum(sums_);
  }

  ZONO_INLINE double weight() const { return sums_.back(); }

  /// The damping leaves alone what the surfaces do not fix, such as a slide along a plane.
  ZONO_INLINE Pose improve(const Pose& pose) {
    each<kUnknowns>([&](int i) { entry(i, i) += 1e-3 * weight() + 1e-9; });
    // L D L^T, with the right-hand side as a last row.
    std::array<double, kUnknowns> inverses;
    each<kUnknowns>([&](int k) {
      inverses[k] = 1 / entry(k, k);
      each<kUnknowns + 1, kUnknowns>([&](int i, int j) {
        if (k < j && j <= i) {
          entry(i, j) -= entry(i, k) * inverses[k] * entry(j, k);
        }
      });
    });
    std::array<double, kUnknowns> step{};
    each<kUnknowns>([&](int from_last) {
      const int k = kUnknowns - 1 - from_last;
      double rest = entry(kUnknowns, k);
      each<kUnknowns>([&](int i) { rest -= i > k ? entry(i, k) * step[i] : 0; });
      step[k] = rest * inverses[k];
    });
    const Pose change{Rotation::of({step[0], step[1], step[2]}, 2), {step[3], step[4], step[5]}};
    return {change.rotation * pose.rotation, change * pose.translation};
  }

 private:
  static constexpr int kUnknowns = 6;

  ZONO_INLINE void add_row(const Vector& point, const Vector& along, double residual,
                           double weight) {
    const Vector lever = cross(point, along);
    const std::array row = {lever.x, lever.y, lever.z, along.x, along.y, along.z, residual};
    each<kUnknowns + 1, kUnknowns>([&](int i, int j) {
      if (j <= i) {
        entry(i, j) += weight * row[i] * row[j];
      }
    });
  }

  ZONO_INLINE double& entry(int i, int j) { return sums_[i * (i + 1) / 2 + j]; }

  /// A lower triangle, whose last entry holds the sum of the weights.
  std::array<double, (kUnknowns + 1) * (kUnknowns + 2) / 2> sums_{};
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
