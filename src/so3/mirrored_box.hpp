#pragma once

// The least |x - q|^2 of a unit quaternion x in a box. docs/so3.md derives the steps.

#include <array>
#include <type_traits>

#include "core/math/scalars.hpp"
#include "so3/box.hpp"

namespace zono::so3 {

/// A box that meets the sphere, mirrored so that no component of q is negative.
///
/// Lengths are compared by a point's excess, |x|^2 - |q|^2 summed as (x - q)(x + q), which keeps
/// its digits when x is near q.
template <Real T>
class MirroredBox {
 public:
  ZONO_INLINE MirroredBox(const Quaternion<T>& q, const Box<T>& box) {
    constexpr T kNegligible = std::is_same_v<T, float> ? 1e-15 : 1e-140;
    each<4>([&](int i) {
      // Where q is 0 only the magnitude counts, so the larger bound becomes the negative one.
      const bool is_zero = std::abs(q[i]) < kNegligible;
      const bool is_mirrored = is_zero ? box.upper[i] > -box.lower[i] : q[i] < 0;
      const T upper = is_mirrored ? -box.lower[i] : box.upper[i];
      q_[i] = is_zero ? 0 : std::abs(q[i]);
      box_.lower[i] = is_mirrored ? -box.upper[i] : box.lower[i];
      box_.upper[i] = is_zero ? lesser(upper, T{0}) : upper;
    });
  }

  ZONO_INLINE bool is_settled_by_ray() const { return excess(box_.upper) >= -kSlack; }

  /// Where clamp(t q), which grows in length with t, meets the sphere.
  ZONO_INLINE T least_square_along_ray() const {
    T fixed_excess = 0;
    T free_square = 0;
    Quaternion<T> x;
    std::array<bool, 4> is_free;
    each<4>([&](int i) {
      const T inverse = q_[i] > 0 ? quick_quotient(T{1}, q_[i]) : 0;
      // Only of use for a positive bound.
      const auto excess_on_reaching = [&](T bound) {
        Quaternion<T> reached = box_.clamped(scaled(q_, bound * inverse));
        reached[i] = bound;
        return excess(reached);
      };
      const T at_upper = excess_on_reaching(box_.upper[i]);
      const T at_lower = excess_on_reaching(box_.lower[i]);
      const bool is_upper = box_.upper[i] <= 0 || at_upper <= 0;
      const bool is_lower = box_.lower[i] > 0 && at_lower >= 0;
      x[i] = is_upper ? box_.upper[i] : box_.lower[i];
      is_free[i] = !is_upper && !is_lower;
      fixed_excess += is_free[i] ? 0 : excess(i, x[i]);
      free_square += is_free[i] ? q_[i] * q_[i] : 0;
    });
    const T t = free_square > 0 ? quick_root(greater(1 - fixed_excess / free_square, T{0})) : 0;
    each<4>([&](int i) { x[i] = is_free[i] ? t * q_[i] : x[i]; });
    return squared_gap(box_.clamped(x), q_);
  }

  /// If the upper corner lies inside the sphere, the best point is on an edge, and negative along
  /// that edge.
  ZONO_INLINE T least_square_along_edges() const {
    std::array<std::array<T, 2>, 4> excesses;
    std::array<std::array<T, 2>, 4> gaps;
    each<4, 2>([&](int i, int side) {
      const T bound = side == 0 ? box_.lower[i] : box_.upper[i];
      excesses[i][side] = excess(i, bound);
      gaps[i][side] = (bound - q_[i]) * (bound - q_[i]);
    });
    T least = 4;
    each<4>([&](int i) {
      const T upper = lesser(box_.upper[i], T{0});
      const T shortest = upper * upper;
      const T longest = box_.lower[i] * box_.lower[i];
      const T slack = box_.lower[i] <= 0 ? kSlack : -1;
      each<8>([&](int edge) {
        T square = q_[i] * q_[i];
        T gap = 0;
        each<3>([&](int bit) {
          square -= excesses[(i + 1 + bit) % 4][(edge >> bit) & 1];
          gap += gaps[(i + 1 + bit) % 4][(edge >> bit) & 1];
        });
        const T on_edge = lesser(greater(square, shortest), longest);
        const T along = quick_root(on_edge) + q_[i];
        least = std::abs(on_edge - square) <= slack ? lesser(least, gap + along * along) : least;
      });
    });
    return least;
  }

 private:
  /// That of the point, that of q, and rounding.
  static constexpr T kSlack = 2 * kUnitSlack<T>;

  ZONO_INLINE T excess(int axis, T x) const { return (x - q_[axis]) * (x + q_[axis]); }

  ZONO_INLINE T excess(const Quaternion<T>& x) const {
    return excess(0, x[0]) + excess(1, x[1]) + excess(2, x[2]) + excess(3, x[3]);
  }

  Quaternion<T> q_;
  Box<T> box_;
};

}  // namespace zono::so3
