#pragma once

#include <cmath>
#include <limits>

#include "core/math/matrix.hpp"
#include "core/math/scalars.hpp"

namespace zono {

/// In no order. Row k of `vectors` belongs to value k.
template <Real T, int d>
struct Eigenpairs {
  Vector<T, d> values;
  Matrix<T, d> vectors;
};

/// Of a small positive semi-definite matrix with entries of about 1 at most, by Jacobi's rotations.
template <Real T, int d>
ZONO_INLINE Eigenpairs<T, d> eigenpairs(Symmetric<T, d> matrix) {
  constexpr int kMostSweeps = 12;
  Eigenpairs<T, d> result{};
  T trace = 0;
  each<d>([&](int i) {
    result.vectors(i, i) = 1;
    trace += matrix(i, i);
  });
  // The second bound keeps squares from underflowing.
  const T negligible = greater<T>(std::numeric_limits<T>::epsilon() * trace, 1e-18F);
  const auto rotate = [&](int p, int q) {
    const T gap = matrix(q, q) - matrix(p, p);
    const T twice = 2 * matrix(p, q);
    const T tangent =
        quick_quotient(twice, gap + std::copysign(quick_root(gap * gap + twice * twice), gap));
    const T cosine = inverse_root(1 + tangent * tangent);
    const auto mix = [&](T& a, T& b) {
      const T turned = cosine * multiply_add(-tangent, b, a);
      b = cosine * multiply_add(tangent, a, b);
      a = turned;
    };
    matrix(p, p) -= tangent * matrix(p, q);
    matrix(q, q) += tangent * matrix(p, q);
    matrix(p, q) = 0;
    each<d>([&](int k) {
      mix(result.vectors(p, k), result.vectors(q, k));
      if (k != p && k != q) {
        mix(matrix(p, k), matrix(q, k));
      }
    });
  };
  bool has_rotated = true;
  for (int sweep = 0; sweep < kMostSweeps && has_rotated; ++sweep) {
    has_rotated = false;
    each<d, d>([&](int p, int q) {
      if (p < q && std::abs(matrix(p, q)) > negligible) {
        rotate(p, q);
        has_rotated = true;
      }
    });
  }
  each<d>([&](int i) { result.values[i] = matrix(i, i); });
  return result;
}

}  // namespace zono
