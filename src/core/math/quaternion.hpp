#pragma once

// The algebra of quaternions, scalar last. Sums of products have a fixed order and fusing, so one
// device gives the same bits wherever they are inlined.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/math/scalars.hpp"

namespace zono {

template <Real T>
struct alignas(16) Quaternion {
  std::array<T, 4> components;

  ZONO_INLINE static Quaternion identity() { return {{0, 0, 0, 1}}; }

  ZONO_INLINE T& operator[](int axis) { return components[axis]; }
  ZONO_INLINE T operator[](int axis) const { return components[axis]; }
};

/// The index of the scalar part.
constexpr int kScalar = 3;

template <Real T, Real U>
ZONO_INLINE Quaternion<T> rounded(const Quaternion<U>& q) {
  return {{static_cast<T>(q[0]), static_cast<T>(q[1]), static_cast<T>(q[2]), static_cast<T>(q[3])}};
}

template <Real T>
ZONO_INLINE Quaternion<T> scaled(const Quaternion<T>& q, T factor) {
  return {{factor * q[0], factor * q[1], factor * q[2], factor * q[3]}};
}

/// p + factor q
template <Real T>
ZONO_INLINE Quaternion<T> moved(const Quaternion<T>& p, T factor, const Quaternion<T>& q) {
  return {{multiply_add(factor, q[0], p[0]), multiply_add(factor, q[1], p[1]),
           multiply_add(factor, q[2], p[2]), multiply_add(factor, q[3], p[3])}};
}

template <Real T>
ZONO_INLINE Quaternion<T> conjugate(const Quaternion<T>& q) {
  return {{-q[0], -q[1], -q[2], q[3]}};
}

template <Real T>
ZONO_INLINE T dot(const Quaternion<T>& p, const Quaternion<T>& q) {
  T sum = p[0] * q[0];
  each<3>([&](int axis) { sum = multiply_add(p[axis + 1], q[axis + 1], sum); });
  return sum;
}

/// Hamilton's product.
template <Real T>
ZONO_INLINE Quaternion<T> operator*(const Quaternion<T>& p, const Quaternion<T>& q) {
  return {{dot(p, {{q[3], q[2], -q[1], q[0]}}), dot(p, {{-q[2], q[3], q[0], q[1]}}),
           dot(p, {{q[1], -q[0], q[3], q[2]}}), dot(p, {{-q[0], -q[1], -q[2], q[3]}})}};
}

/// |p - q|^2. Unlike the dot product, it keeps the digits of a small angle.
template <Real T>
ZONO_INLINE T squared_gap(const Quaternion<T>& p, const Quaternion<T>& q) {
  const Quaternion<T> difference = {{p[0] - q[0], p[1] - q[1], p[2] - q[2], p[3] - q[3]}};
  return dot(difference, difference);
}

/// 1 or -1, whichever brings `q` nearer to `p`.
template <Real T>
ZONO_INLINE T nearer_sign(const Quaternion<T>& p, const Quaternion<T>& q) {
  return std::copysign(T{1}, dot(p, q));
}

/// The lesser of |p - q|^2 and |p + q|^2, since q and -q are one rotation.
template <Real T>
ZONO_INLINE T squared_chord(const Quaternion<T>& p, const Quaternion<T>& q) {
  const Quaternion<T> difference = moved(p, -nearer_sign(p, q), q);
  return dot(difference, difference);
}

template <Real T>
ZONO_INLINE T largest_magnitude(const Quaternion<T>& q) {
  return greater(greater(std::abs(q[0]), std::abs(q[1])), greater(std::abs(q[2]), std::abs(q[3])));
}

/// For |q| up to 2, however small.
ZONO_INLINE double length(const Quaternion<double>& q) {
  const double square = dot(q, q);
  if (square > 0x1p-900) {
    return std::sqrt(square);
  }
  const Quaternion<double> enlarged = scaled(q, 0x1p600);
  return std::sqrt(dot(enlarged, enlarged)) * 0x1p-600;
}

}  // namespace zono
