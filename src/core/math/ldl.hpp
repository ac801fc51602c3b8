#pragma once

// Elimination in small positive definite matrices, which needs no pivoting.

#include <cmath>

#include "core/math/matrix.hpp"

namespace zono {

/// Overwrites the matrix with the L and D of L D L^T. Returns whether all pivots are positive and
/// finite, which they are not if any entry is infinite or NaN.
template <int d>
ZONO_INLINE bool factorise_ldl(Symmetric<double, d>& matrix) {
  bool is_definite = true;
  each<d>([&](int k) {
    is_definite &= matrix(k, k) > 0 && std::isfinite(matrix(k, k));
    const double inverse = 1 / matrix(k, k);
    each<d>([&](int from_last) {
      if (const int i = d - 1 - from_last; i > k) {
        const double factor = matrix(i, k) * inverse;
        each<d>([&](int j) {
          if (k < j && j <= i) {
            matrix(i, j) -= factor * matrix(j, k);
          }
        });
        matrix(i, k) = factor;
      }
    });
  });
  return is_definite;
}

/// The x of L D L^T x = b, with the factors from `factorise_ldl`.
template <int d>
ZONO_INLINE Vector<double, d> solve_ldl(const Symmetric<double, d>& factors, Vector<double, d> b) {
  each_in_triangle<d>([&](int i, int j) {
    if (j < i) {
      b[i] -= factors(i, j) * b[j];
    }
  });
  each<d>([&](int from_last) {
    const int j = d - 1 - from_last;
    b[j] /= factors(j, j);
    each<d>([&](int i) {
      if (i > j) {
        b[j] -= factors(i, j) * b[i];
      }
    });
  });
  return b;
}

/// By sweeping each pivot in turn, which leaves minus the inverse.
template <int d>
ZONO_INLINE Symmetric<double, d> inverse_of(Symmetric<double, d> matrix) {
  each<d>([&](int k) {
    const double inverse = 1 / matrix(k, k);
    each_in_triangle<d>([&](int i, int j) {
      if (i != k && j != k) {
        matrix(i, j) -= matrix(i, k) * inverse * matrix(j, k);
      }
    });
    each<d>([&](int i) { matrix(i, k) = i == k ? -inverse : matrix(i, k) * inverse; });
  });
  each_in_triangle<d>([&](int i, int j) { matrix(i, j) = -matrix(i, j); });
  return matrix;
}

}  // namespace zono
