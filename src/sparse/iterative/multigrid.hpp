#pragma once

// Algebraic multigrid by plain aggregation, as a preconditioner.

#include <cstdint>
#include <optional>
#include <vector>

#include "sparse/factor/cholesky.hpp"

namespace zono::sparse {

/// Rows joined along strong entries, and the matrix of their sums.
struct Aggregation {
  /// For each row; `kNothing` for one that smoothing solves by itself.
  Array<std::uint32_t, 1> aggregates;
  Symmetric coarse;
};

template <class AnyBackend>
Aggregation aggregate(const AnyBackend& backend, const Symmetric& matrix);

struct Multigrid {
  struct Level {
    /// Empty on the finest level, which is the caller's.
    Symmetric matrix{};

    /// The reciprocal of each row's sum of magnitudes.
    Array<double, 1> damping{};

    /// The aggregate of each row, and the rows of each aggregate. The coarsest level has none.
    Array<std::uint32_t, 1> aggregates{};
    Array<std::uint32_t, 1> member_starts{};
    Array<std::uint32_t, 1> members{};

    /// Each (rows, columns). The finest level has only the spare.
    Array<double, 1> b{};
    Array<double, 1> x{};
    Array<double, 1> spare{};
  };

  const Symmetric* finest;
  std::vector<Level> levels{};

  /// Of the coarsest level, unless coarsening has stalled. That one is then only smoothed.
  std::optional<Cholesky> factor{};

  const Symmetric& matrix(std::size_t level) const {
    return level == 0 ? *finest : levels[level].matrix;
  }
};

/// For up to so many columns. Gives nothing if the matrix does not coarsen, if a coarse one is not
/// definite, or if memory runs out.
template <class AnyBackend>
std::optional<Multigrid> build_multigrid(const AnyBackend& backend, const Symmetric& matrix,
                                         int columns);

/// x = M^-1 b for a symmetric positive definite M. Both are (rows, columns).
template <class AnyBackend>
void cycle(const AnyBackend& backend, Multigrid& multigrid, const double* b, double* x,
           int columns);

}  // namespace zono::sparse
