#pragma once

// How rows enter: they are checked, normalised, and turned to one convention, in which the scalar
// is last and symmetry acts on the right.

#include <cmath>
#include <type_traits>

#include "core/call/any_width.hpp"
#include "core/call/check.hpp"
#include "core/math/quaternion.hpp"
#include "core/math/scalars.hpp"

namespace zono::so3 {

struct Normalised {
  Quaternion<double> unit;
  double inverse_length;

  ZONO_INLINE bool is_bad() const { return std::isnan(inverse_length); }
};

/// An argument of shape (n, 4).
struct Rotations {
  Reals data;
  Check check;
  bool is_scalar_first = false;

  /// Conjugation turns symmetry on the left into symmetry on the right.
  bool is_conjugated = false;

  ZONO_INLINE Quaternion<double> as_given(index_t row) const {
    return {{data[4 * row], data[4 * row + 1], data[4 * row + 2], data[4 * row + 3]}};
  }

  /// Rounds the row to the digits of `T` first. A bad row is reported and stands for the identity.
  template <Real T = double>
  ZONO_INLINE Normalised read(index_t row) const {
    Quaternion<double> q = as_given(row);
    double shrinkage = 1;
    if (const double square = dot(q, q); !(square > 0x1p-100) || square > 0x1p100) {
      if (!is_rotation(q, row)) {
        return {Quaternion<double>::identity(), kNan<double>};
      }
      shrinkage = std::ldexp(1.0, -std::clamp(std::ilogb(largest_magnitude(q)), -1022, 1022));
      q = scaled(q, shrinkage);
    }
    if (std::is_same_v<T, float> && data.is_wide()) {
      q = rounded<double>(rounded<float>(q));
    }
    q = is_scalar_first ? Quaternion<double>{{q[1], q[2], q[3], q[0]}} : q;
    const double inverse = inverse_root(dot(q, q));
    return {scaled(is_conjugated ? conjugate(q) : q, inverse), inverse * shrinkage};
  }

  /// Writes a vector at a row, such as its gradient, in the caller's convention.
  template <Real T>
  ZONO_INLINE void write_like(T* rows, index_t row, Quaternion<double> vector) const {
    vector = is_conjugated ? conjugate(vector) : vector;
    each<4>([&](int axis) {
      rows[4 * row + (is_scalar_first ? (axis + 1) % 4 : axis)] = static_cast<T>(vector[axis]);
    });
  }

 private:
  ZONO_INLINE bool is_rotation(const Quaternion<double>& q, index_t row) const {
    int bad_axis = largest_magnitude(q) == 0 ? 0 : -1;
    each<4>([&](int turn) { bad_axis = std::isfinite(q[3 - turn]) ? bad_axis : 3 - turn; });
    if (bad_axis >= 0) {
      check.fail(4 * row + bad_axis);
    }
    return bad_axis < 0;
  }
};

/// The members of a symmetry on a device.
template <Real T>
struct Group {
  /// May be null if there is only the identity.
  const Quaternion<T>* members = nullptr;
  int size = 1;

  ZONO_INLINE Quaternion<T> operator[](int g) const {
    return size == 1 ? Quaternion<T>::identity() : members[g];
  }

  /// The member nearest to `q` or `-q`. Dot products are too coarse to choose among close members.
  ZONO_INLINE Quaternion<T> nearest(const Quaternion<T>& q) const {
    if (size == 1) {
      return Quaternion<T>::identity();
    }
    int best = 0;
    T least = 4;
    for (int g = 0; g < size; ++g) {
      const T square = squared_chord(q, members[g]);
      best = square < least ? g : best;
      least = std::min(least, square);
    }
    return members[best];
  }
};

/// q stands for every h q g.
template <Real T>
struct Symmetries {
  Group<T> right;
  Group<T> left;

  ZONO_INLINE int size() const { return right.size * left.size; }

  /// The h and g that bring `q` nearest to `p`.
  ZONO_INLINE std::array<Quaternion<T>, 2> nearest(const Quaternion<T>& p,
                                                   const Quaternion<T>& q) const {
    std::array<Quaternion<T>, 2> best{};
    T least = 4;
    for (int h = 0; h < left.size; ++h) {
      const Quaternion<T> between = conjugate(left.size == 1 ? q : left[h] * q) * p;
      const Quaternion<T> member = right.nearest(between);
      if (const T square = squared_chord(between, member); square < least) {
        least = square;
        best = {left[h], member};
      }
    }
    return best;
  }
};

}  // namespace zono::so3
