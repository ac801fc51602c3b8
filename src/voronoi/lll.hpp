#pragma once

// The reduction of Lenstra, Lenstra and Lovász, for matrices that are not well conditioned.

#include <cmath>

#include "core/math/ldl.hpp"
#include "voronoi/matrix.hpp"

namespace zono::voronoi {

/// A matrix in another basis: it is the sum of gram(i, j) e_i e_j^T over the rows e of `offsets`.
template <int d>
struct Rebased {
  Symmetric<double, d> gram;
  Basis<d> offsets;
};

/// A number with twice the digits of a double, for sums that cancel.
struct Compensated {
  double high;
  double low;

  ZONO_INLINE friend Compensated plus_product(Compensated sum, double factor, Compensated value) {
    const double product = factor * value.high;
    const double product_error = std::fma(factor, value.high, -product);
    const double total = sum.high + product;
    const double absorbed = total - sum.high;
    const double sum_error = (sum.high - (total - absorbed)) + (product - absorbed);
    return {total, sum.low + (sum_error + (product_error + factor * value.low))};
  }
};

/// Works on the Gram-Schmidt coefficients alone, whose rounding only affects how good the basis is.
/// The bases are held in doubles, where growth can be seen and does not wrap around.
template <int d>
class Lll {
 public:
  ZONO_INLINE explicit Lll(const Symmetric<double, d>& matrix) : factors_(matrix) {
    factorise_ldl(factors_);
    // Each sweep but the last shrinks a product of pivots that the range of a double bounds.
    for (bool has_swapped = true; has_swapped;) {
      has_swapped = false;
      each<d - 1>([&](int k) {
        shorten(k + 1);
        has_swapped |= swap_if_shorter(k);
      });
    }
  }

  /// Later steps multiply the entries by small numbers, and the results must fit 32 bits.
  ZONO_INLINE bool is_in_range() const {
    bool fits = true;
    each<d, d>([&](int i, int j) {
      fits &= std::abs(basis_(i, j)) <= 0x1p24 && std::abs(offsets_(i, j)) <= 0x1p24;
    });
    return fits;
  }

  /// Every entry is right to its last digits, however much cancels.
  ZONO_INLINE Rebased<d> rebase(const Symmetric<double, d>& matrix) const {
    Symmetric<Compensated, d> wide;
    each_in_triangle<d>([&](int i, int j) { wide(i, j) = {matrix(i, j), 0}; });
    wide = congruent(basis_, wide);
    Rebased<d> result;
    each_in_triangle<d>(
        [&](int i, int j) { result.gram(i, j) = wide(i, j).high + wide(i, j).low; });
    each<d, d>([&](int i, int j) { result.offsets(i, j) = static_cast<int>(offsets_(i, j)); });
    return result;
  }

 private:
  ZONO_INLINE void shorten(int i) {
    each<d>([&](int from_last) {
      if (const int j = d - 1 - from_last; j < i) {
        const double quotient = std::rint(factors_(i, j));
        each<d>([&](int k) {
          if (k < j) {
            factors_(i, k) -= quotient * factors_(j, k);
          }
        });
        factors_(i, j) -= quotient;
        basis_.add_row(i, j, -quotient);
        offsets_.add_row(j, i, quotient);
      }
    });
  }

  /// Swaps vectors k and k + 1 if that makes pivot k clearly smaller.
  ZONO_INLINE bool swap_if_shorter(int k) {
    const int next = k + 1;
    const double old_factor = factors_(next, k);
    const double pivot = factors_(next, next) + old_factor * old_factor * factors_(k, k);
    const bool is_shorter = pivot > 0 && pivot < 0.9 * factors_(k, k);
    if (is_shorter) {
      const double ratio = factors_(k, k) / pivot;
      factors_(k, k) = pivot;
      factors_(next, next) *= ratio;
      factors_(next, k) *= ratio;
      each<d>([&](int i) {
        if (i < k) {
          std::swap(factors_(k, i), factors_(next, i));
        } else if (i > next) {
          const double along_next = factors_(i, next);
          factors_(i, next) = factors_(i, k) - old_factor * along_next;
          factors_(i, k) = along_next + factors_(next, k) * factors_(i, next);
        }
        std::swap(basis_(k, i), basis_(next, i));
        std::swap(offsets_(k, i), offsets_(next, i));
      });
    }
    return is_shorter;
  }

  Symmetric<double, d> factors_;
  Matrix<double, d> basis_ = Matrix<double, d>::identity();
  Matrix<double, d> offsets_ = Matrix<double, d>::identity();
};

}  // namespace zono::voronoi
