#pragma once

// Small vectors. Every loop over them unrolls on a GPU, so they live in registers.

#include <array>

#include "core/math/scalars.hpp"

namespace zono {

template <class T, int d>
struct Vector {
  std::array<T, d> entries;

  ZONO_INLINE T& operator[](int i) { return entries[i]; }
  ZONO_INLINE const T& operator[](int i) const { return entries[i]; }

  /// For an index that is not known when compiling, which would send the vector to memory.
  ZONO_INLINE T select(int index) const {
    T entry = entries[0];
    each<d - 1>([&](int i) { entry = index == i + 1 ? entries[i + 1] : entry; });
    return entry;
  }

  ZONO_INLINE friend Vector operator+(Vector a, const Vector& b) {
    each<d>([&](int i) { a[i] += b[i]; });
    return a;
  }

  ZONO_INLINE friend Vector operator-(Vector a, const Vector& b) {
    each<d>([&](int i) { a[i] -= b[i]; });
    return a;
  }

  ZONO_INLINE friend Vector operator*(T factor, Vector a) {
    each<d>([&](int i) { a[i] *= factor; });
    return a;
  }
};

using Vector3 = Vector<double, 3>;

template <class T, int d>
ZONO_INLINE T dot(const Vector<T, d>& a, const Vector<T, d>& b) {
  T sum = a[0] * b[0];
  each<d - 1>([&](int i) { sum = multiply_add(a[i + 1], b[i + 1], sum); });
  return sum;
}

template <class T, int d>
ZONO_INLINE T squared_norm(const Vector<T, d>& a) {
  return dot(a, a);
}

template <class T>
ZONO_INLINE Vector<T, 3> cross(const Vector<T, 3>& a, const Vector<T, 3>& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

}  // namespace zono
