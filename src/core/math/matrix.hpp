#pragma once

// Small matrices. Every loop over them unrolls on a GPU, so they live in registers.

#include <array>
#include <cstddef>

#include "core/math/vector.hpp"

namespace zono {

/// Square, by rows.
template <class N, int d>
struct Matrix {
  std::array<N, std::size_t{d} * d> entries;

  ZONO_INLINE static Matrix identity() {
    Matrix result;
    each<d, d>([&](int i, int j) { result(i, j) = i == j ? 1 : 0; });
    return result;
  }

  ZONO_INLINE N& operator()(int i, int j) { return entries[i * d + j]; }
  ZONO_INLINE const N& operator()(int i, int j) const { return entries[i * d + j]; }

  ZONO_INLINE Vector<N, d> row(int i) const {
    Vector<N, d> result;
    each<d>([&](int j) { result[j] = (*this)(i, j); });
    return result;
  }

  ZONO_INLINE void add_row(int to, int from, N factor) {
    each<d>([&](int k) { (*this)(to, k) += factor * (*this)(from, k); });
  }
};

template <class M, class N, int d>
ZONO_INLINE Matrix<N, d> operator*(const Matrix<M, d>& left, const Matrix<N, d>& right) {
  Matrix<N, d> product{};
  each<d, d>([&](int i, int j) {
    each<d>([&](int k) { product(i, j) += static_cast<N>(left(i, k) * right(k, j)); });
  });
  return product;
}

template <class N, int d>
ZONO_INLINE Matrix<N, d> transposed(const Matrix<N, d>& matrix) {
  Matrix<N, d> result;
  each<d, d>([&](int i, int j) { result(i, j) = matrix(j, i); });
  return result;
}

template <class N, int d>
ZONO_INLINE Vector<N, d> operator*(const Matrix<N, d>& matrix, const Vector<N, d>& vector) {
  Vector<N, d> product;
  each<d>([&](int i) { product[i] = dot(matrix.row(i), vector); });
  return product;
}

/// Calls `body(i, j)` for each j <= i < d.
template <int d, class Body>
ZONO_INLINE void each_in_triangle(const Body& body) {
  each<d, d>([&](int i, int j) {
    if (j <= i) {
      body(i, j);
    }
  });
}

/// The entries of a lower triangle.
template <int d>
constexpr int kTriangle = d * (d + 1) / 2;

/// A symmetric matrix, packed as m00, m10, m11, m20, ...
template <class N, int d>
struct Symmetric {
  std::array<N, kTriangle<d>> entries;

  ZONO_INLINE static Symmetric identity() {
    Symmetric result;
    each_in_triangle<d>([&](int i, int j) { result(i, j) = i == j ? 1 : 0; });
    return result;
  }

  ZONO_INLINE static constexpr int place(int i, int j) {
    return i < j ? j * (j + 1) / 2 + i : i * (i + 1) / 2 + j;
  }

  ZONO_INLINE N& operator()(int i, int j) { return entries[place(i, j)]; }
  ZONO_INLINE const N& operator()(int i, int j) const { return entries[place(i, j)]; }
};

}  // namespace zono
