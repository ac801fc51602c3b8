#pragma once

// By how much second order lowers one end of a term, and the derivatives of that.

#include <array>
#include <cmath>

#include "geodesic/sources.hpp"

namespace zono::geodesic {

/// The first pass never undercuts the cone of the least cost. In a rough medium the second
/// differences are noise, and this bounds the share by which they can speed a front up.
constexpr double kMostHaste = 0.029;

/// Where the slope turns by this share of its size within a step, there is no Taylor series to
/// trust.
constexpr double kFadesFrom = 0.5;

/// By the members of a `Line`.
struct LineGradient {
  double radius = 0;
  double product = 0;
  double length = 0;
  double current = 0;
  double bend_here = 0;
  double bend_there = 0;
};

/// The line x + j e. Lengths and values are in the unit of the norm at x.
struct Line {
  /// |x - source|, its product with e in the form, and |e|. The first two are 0 without a cone.
  double radius;
  double product;
  double length;
  double current = 0;

  /// The first pass's second differences at x and at x + e, if there are any.
  double bend_here = 0;
  double bend_there = 0;
  bool has_here = false;
  bool has_there = false;

  /// By how much the end x + e is lowered.
  ZONO_INLINE double pull(int dimension) const {
    const Parts parts = take_apart(dimension);
    return lesser(parts.share * parts.remainder, most_pull(dimension, current) * length);
  }

  /// Of `factor` times the pull. It goes backwards through `take_apart`.
  ZONO_INLINE LineGradient gradient(int dimension, double factor) const {
    const Parts parts = take_apart(dimension);
    const double most = most_pull(dimension, current);
    if (!(parts.share * parts.remainder < most * length)) {
      return {.length = factor * most, .current = -factor * most_pull(dimension, 0.0) * length};
    }
    LineGradient result =
        has_here || has_there ? through_bends(dimension, parts, factor) : LineGradient{};
    if (has_cone()) {
      const double of_remainder = factor * parts.share;
      const double inverse = 1 / radius;
      result.radius = of_remainder * (product * inverse * inverse - 1) + 2 * result.bend_here -
                      result.bend_there;
      result.product = -of_remainder * inverse;
      add_cone(-1, -result.bend_here, result);
      add_cone(1, of_remainder - result.bend_here + 2 * result.bend_there, result);
      add_cone(2, -result.bend_there, result);
    }
    return result;
  }

 private:
  /// The pull is `share` of `remainder`, up to its bound.
  struct Parts {
    double remainder;
    double share = 1;

    /// The bends of u - cone. Each stands in for the other where that is missing.
    double here = 0;
    double there = 0;

    /// What they add to the cone's remainder, and whether `kMostHaste` has cut that.
    double rest = 0;
    bool is_hasty = false;
  };

  ZONO_INLINE Parts take_apart(int dimension) const {
    const double next = cone(1);
    Parts parts{has_cone() ? next - radius - product / radius : 0};
    if (has_here || has_there) {
      const double here = bend_here - (cone(-1) - 2 * radius + next);
      const double there = bend_there - (radius - 2 * next + cone(2));
      parts.here = has_here ? here : there;
      parts.there = has_there ? there : here;
      parts.rest = 0.5 * minmod(parts.here, parts.there);
      const double most = most_haste(dimension) * length;
      parts.is_hasty = has_cone() && parts.rest >= most;
      parts.remainder += parts.is_hasty ? most : parts.rest;
      const double turn = greater(std::abs(parts.here), std::abs(parts.there));
      if (turn >= kFadesFrom * length) {
        parts.share = greater(2 - turn / (kFadesFrom * length), 0.0);
      }
    }
    return parts;
  }

  ZONO_INLINE LineGradient through_bends(int dimension, const Parts& parts, double factor) const {
    LineGradient result;
    const double of_remainder = factor * parts.share;
    // The lesser bend sets the minmod, and the greater the fading.
    const bool is_here_greater = std::abs(parts.here) >= std::abs(parts.there);
    const double greatest = is_here_greater ? parts.here : parts.there;
    const double of_lesser = parts.rest != 0 && !parts.is_hasty ? 0.5 * of_remainder : 0;
    double of_greater = 0;
    result.length = parts.is_hasty ? of_remainder * most_haste(dimension) : 0;
    if (parts.share > 0 && parts.share < 1) {
      of_greater = -factor * parts.remainder / std::copysign(kFadesFrom * length, greatest);
      result.length -= of_greater * greatest / length;
    }
    const double of_here = is_here_greater ? of_greater : of_lesser;
    const double of_there = is_here_greater ? of_lesser : of_greater;
    result.bend_here = has_here ? of_here + (has_there ? 0 : of_there) : 0;
    result.bend_there = has_there ? of_there + (has_here ? 0 : of_here) : 0;
    return result;
  }

  ZONO_INLINE bool has_cone() const { return radius > 0; }

  ZONO_INLINE double cone(double j) const {
    const double squared = radius * radius + (2 * j) * product + (j * j) * (length * length);
    // At the source itself only rounding is left.
    return has_cone() && squared > 1e-13 * (radius * radius) ? std::sqrt(squared) : 0;
  }

  ZONO_INLINE void add_cone(double j, double factor, LineGradient& gradient) const {
    if (const double height = factor == 0 ? 0 : cone(j); height > 0) {
      const double of_half_square = factor / height;
      gradient.radius += of_half_square * radius;
      gradient.product += of_half_square * j;
      gradient.length += of_half_square * (j * j) * length;
    }
  }

  ZONO_INLINE static double most_haste(int dimension) {
    return kMostHaste / std::sqrt(static_cast<double>(dimension));
  }

  ZONO_INLINE static double minmod(double a, double b) {
    return greater(lesser(a, b), lesser(greater(a, b), 0.0));
  }
};

}  // namespace zono::geodesic
