#pragma once

// What the reduction needs of small matrices, beyond core/math/matrix.hpp.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "core/math/matrix.hpp"
#include "core/math/scalars.hpp"
#include "voronoi/exact.hpp"

namespace zono::voronoi {

/// A basis of the integer lattice, one vector a row.
template <int d>
using Basis = Matrix<std::int32_t, d>;

/// The symmetric part of the matrix whose entries are `entry(i, j)`.
template <int d, class Entry>
ZONO_INLINE Symmetric<double, d> symmetric_part(const Entry& entry) {
  Symmetric<double, d> matrix;
  each_in_triangle<d>([&](int i, int j) {
    const double lower = entry(i, j);
    matrix(i, j) = i == j ? lower : lower / 2 + double{entry(j, i)} / 2;
  });
  return matrix;
}

/// The most that |a_ij - a_ji| / sqrt(a_ii a_jj) may be. That is more than rounding does: the
/// inverse of a float matrix of condition 1e6 reaches 0.016.
constexpr double kMostAsymmetry = 0.05;

/// The sum of |a_ij - a_ji| over a triangle. Held against the least diagonal entry, it shows most
/// matrices to be nearly symmetric without a root.
template <int d, class Entry>
ZONO_INLINE auto asymmetry_of(const Entry& entry) {
  decltype(entry(0, 0)) sum = 0;
  each_in_triangle<d - 1>([&](int i, int j) {
    const auto gap = std::abs(entry(i + 1, j) - entry(j, i + 1));
    sum = i == 0 ? gap : sum + gap;
  });
  return sum;
}

/// By `kMostAsymmetry`. NaN and a negative diagonal pass, since other checks name them.
template <int d, class Entry>
ZONO_INLINE bool is_nearly_symmetric(const Entry& entry) {
  using T = decltype(entry(0, 0));
  constexpr T kTolerance = kMostAsymmetry;
  T least = entry(0, 0);
  each<d - 1>([&](int i) { least = lesser(least, entry(i + 1, i + 1)); });
  if (asymmetry_of<d>(entry) <= kTolerance * least) [[likely]] {
    return true;
  }
  std::array<T, d> roots;
  each<d>([&](int i) { roots[i] = std::sqrt(entry(i, i)); });
  bool is_too_far = false;
  each_in_triangle<d - 1>([&](int i, int j) {
    is_too_far |=
        std::abs(entry(i + 1, j) - entry(j, i + 1)) > kTolerance * roots[i + 1] * roots[j];
  });
  return !is_too_far;
}

/// A G A^T
template <class M, class N, int d>
ZONO_INLINE Symmetric<N, d> congruent(const Matrix<M, d>& a, const Symmetric<N, d>& g) {
  Symmetric<N, d> result{};
  each<d>([&](int i) {
    std::array<N, d> row{};
    each<d, d>([&](int k, int j) { row[k] = plus_product(row[k], a(i, j), g(k, j)); });
    each<d, d>([&](int j, int k) {
      if (j <= i) {
        result(i, j) = plus_product(result(i, j), a(j, k), row[k]);
      }
    });
  });
  return result;
}

/// That of the power of two at or below the greatest entry, kept where its inverse is normal too.
template <int d>
ZONO_INLINE int exponent_of(const Symmetric<double, d>& matrix) {
  int exponent = -1022;
  each<d>([&](int i) {
    exponent = std::max(exponent,
                        static_cast<int>(std::bit_cast<std::int64_t>(matrix(i, i)) >> 52) - 1023);
  });
  return std::min(exponent, 1022);
}

ZONO_INLINE double power_of_two(int exponent) {
  return std::bit_cast<double>(std::int64_t{exponent + 1023} << 52);
}

/// The basis B with B A^T = I. Elimination modulo 2^32 is exact whenever the answer fits.
template <int d>
ZONO_INLINE Basis<d> dual(const Basis<d>& basis) {
  Matrix<std::uint32_t, d> left;
  auto right = Matrix<std::uint32_t, d>::identity();
  each<d, d>([&](int i, int j) { left(i, j) = basis(j, i); });
  const auto add_row = [&](int to, int from, std::uint32_t factor) {
    left.add_row(to, from, factor);
    right.add_row(to, from, factor);
  };
  each<d>([&](int pivot) {
    // The determinant is odd, so some row below makes an even pivot odd.
    each<d>([&](int i) {
      if (i > pivot) {
        add_row(pivot, i, 1 - left(pivot, pivot) % 2);
      }
    });
    add_row(pivot, pivot, inverse_of_odd(left(pivot, pivot)) - 1);
    each<d>([&](int i) {
      if (i != pivot) {
        add_row(i, pivot, -left(i, pivot));
      }
    });
  });
  Basis<d> result;
  each<d, d>([&](int i, int j) { result(i, j) = static_cast<std::int32_t>(right(i, j)); });
  return result;
}

}  // namespace zono::voronoi
