#pragma once

// Finds a basis in which a matrix is nearly diagonal. From there the optimum is a few steps away.

#include <algorithm>
#include <bit>
#include <cmath>

#include "voronoi/lll.hpp"

namespace zono::voronoi {

/// Adding this rounds to an integer, and leaves that in the low bits.
constexpr double kRounder = 0x1.8p52;

/// Selling's formula needs one half, up to rounding. The walk needs only a fair start.
template <int d>
constexpr double kReducedBound = d <= 3 ? 0.5 + 0x1p-47 : 0.75;

/// Far more than a well-conditioned matrix takes: this only rules out a cycle of rounding errors.
constexpr int kMostSweeps = 1000;

/// Subtracts basis vector j from basis vector i, as often as makes it shortest.
template <int d>
ZONO_INLINE void shorten(Rebased<d>& rebased, int i, int j, double inverse_norm) {
  Symmetric<double, d>& gram = rebased.gram;
  const double rounded = gram(i, j) * inverse_norm + kRounder;
  const double quotient = rounded - kRounder;
  const double before = gram(i, j);
  each<d>([&](int k) {
    if (k != i) {
      gram(i, k) -= quotient * gram(j, k);
    }
  });
  gram(i, i) -= quotient * (before + gram(i, j));
  rebased.offsets.add_row(j, i, static_cast<std::int32_t>(std::bit_cast<std::int64_t>(rounded)));
}

/// Whether no basis vector projects on another further than `bound` times that one's length.
template <int d>
ZONO_INLINE bool is_reduced(const Symmetric<double, d>& gram, double bound) {
  bool holds = true;
  each<d, d>([&](int j, int i) { holds &= i == j || std::abs(gram(i, j)) <= bound * gram(j, j); });
  return holds;
}

template <int d>
ZONO_INLINE void reduce_in_pairs(Rebased<d>& rebased) {
  for (int sweep = 0; sweep < kMostSweeps && !is_reduced(rebased.gram, kReducedBound<d>); ++sweep) {
    each<d>([&](int j) {
      const double inverse_norm = 1 / rebased.gram(j, j);
      each<d>([&](int i) {
        if (i != j) {
          shorten(rebased, i, j, inverse_norm);
        }
      });
    });
  }
}

/// Reverses basis vector i if `lean` is positive.
template <int d>
ZONO_INLINE void reverse_if_positive(Rebased<d>& rebased, int i, double lean) {
  const int sign = lean > 0 ? -1 : 1;
  each<d>([&](int k) {
    if (k != i) {
      rebased.gram(i, k) *= sign;
    }
    rebased.offsets(i, k) *= sign;
  });
}

/// Whether the least eigenvalue exceeds a thousandth of the trace. Then the matrix is definite, and
/// reducing it in pairs takes few steps and loses few digits.
template <int d>
ZONO_INLINE bool is_well_conditioned(Symmetric<double, d> matrix) {
  double trace = matrix(0, 0);
  each<d - 1>([&](int i) { trace += matrix(i + 1, i + 1); });
  each<d>([&](int i) { matrix(i, i) -= 0x1p-10 * trace; });
  return factorise_ldl(matrix);
}

/// The margin covers the rounding of `factorise_ldl`, so that no singular matrix passes.
template <int d>
ZONO_INLINE bool is_definite(Symmetric<double, d> matrix) {
  each<d>([&](int i) { matrix(i, i) *= 1 - 0x1p-47; });
  return factorise_ldl(matrix);
}

enum class Verdict : std::uint8_t { kSolved, kNotPositiveDefinite, kOutOfRange };

/// Where the walk follows, rounding comes first: in the reduced basis its errors would be
/// multiplied by the squares of the offsets.
template <int d>
ZONO_INLINE Symmetric<double, d> on_grid(Symmetric<double, d> matrix) {
  if constexpr (d >= 4) {
    each_in_triangle<d>(
        [&](int i, int j) { matrix(i, j) = std::rint(matrix(i, j) / kGridStep) * kGridStep; });
  }
  return matrix;
}

/// Leaves `rebased` as it is unless all goes well.
template <int d>
ZONO_INLINE Verdict reduce_by_lll(const Symmetric<double, d>& matrix, Rebased<d>& rebased) {
  if (!is_definite(matrix)) {
    return Verdict::kNotPositiveDefinite;
  }
  if (d >= 4 && !is_definite(rebased.gram)) {
    return Verdict::kOutOfRange;
  }
  const Lll<d> lll(rebased.gram);
  if (!lll.is_in_range()) {
    return Verdict::kOutOfRange;
  }
  rebased = lll.rebase(rebased.gram);
  return Verdict::kSolved;
}

/// A matrix that fails is replaced by the identity, so that later steps end as they always do.
template <int d>
ZONO_INLINE Rebased<d> reduce_basis(const Symmetric<double, d>& matrix, Verdict& verdict) {
  Rebased<d> rebased{.gram = on_grid(matrix), .offsets = Basis<d>::identity()};
  verdict = Verdict::kSolved;
  if (!is_well_conditioned(matrix)) [[unlikely]] {
    verdict = reduce_by_lll(matrix, rebased);
    if (verdict != Verdict::kSolved) {
      each_in_triangle<d>([&](int i, int j) { rebased.gram(i, j) = i == j ? 1 : 0; });
    }
  }
  reduce_in_pairs(rebased);
  return rebased;
}

}  // namespace zono::voronoi
