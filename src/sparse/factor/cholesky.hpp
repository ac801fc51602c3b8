#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "core/parallel/column_sums.hpp"
#include "sparse/factor/sweep.hpp"
#include "sparse/sides.hpp"
#include "zono/errors.hpp"
#include "zono/sparse.hpp"

namespace zono::sparse {

/// The factors L S L^T of a batch of matrices.
struct Cholesky {
  std::shared_ptr<const Symbolic> symbolic;
  Decomposition decomposition = Decomposition::kCholesky;
  Shape batch{};
  Array<double, 1> panels{};

  /// Only for `kLdl`: S by position, and each member's greatest sum of a row's magnitudes.
  Array<double, 1> signs{};
  Array<Sums, 1> norms{};

  /// NaN for a member that has failed.
  std::vector<double> logdets{};

  /// Why the first member that failed did so.
  std::optional<NotPositiveDefiniteError> failure{};

  /// On the device, for each member; empty if none has failed.
  Array<bool, 1> failed{};

  index_t size() const { return symbolic->size(); }
  index_t members() const { return product(batch); }

  PerMember<const double> member_panels() const {
    return {panels.data(), symbolic->plan.panel_entries};
  }

  PerMember<const double> member_signs() const {
    return {signs.data(), signs.data() == nullptr ? 0 : size()};
  }
};

/// Whether the caller knows a matrix to be definite, so that only its pivots need to be watched.
enum class Definiteness : std::uint8_t { kUnknown, kKnown };

/// Factors matrices on the analysed structure. A member fails with a row of a connected component
/// that is indefinite, or singular to within rounding. `MemoryError` leaves an earlier factor as it
/// was; `on_start` is called once that is past.
template <class AnyBackend>
void factorise(const AnyBackend& backend, Cholesky& factor, const Symmetric& matrix,
               Definiteness definiteness = Definiteness::kUnknown,
               const std::function<void()>& on_start = {});

/// The last step of that. `is_mixed` tells the members whose diagonals have both signs.
template <class AnyBackend>
void judge(const AnyBackend& backend, Cholesky& factor, const Symmetric& matrix,
           Definiteness definiteness, const std::vector<bool>& is_mixed);

/// For a row whose diagonal entry does not suit the decomposition, and for one that failed later.
NotPositiveDefiniteError diagonal_failure(const Symmetric& matrix, Decomposition decomposition,
                                          index_t member, index_t row);
NotPositiveDefiniteError indefinite(const Symmetric& matrix, Decomposition decomposition,
                                    index_t member, index_t row);

/// Divides `x`, (members, positions, columns), in place by L, by its transpose, or by L S L^T.
template <class AnyBackend>
void divide(const AnyBackend& backend, const Cholesky& factor, Half half, double* x, int columns);

struct SolveOptions {
  Half half = Half::kBoth;

  /// If not null: for each position, the row of a half's permuted side.
  const std::int32_t* places = nullptr;

  /// If not null, the solution is refined against this matrix.
  const Symmetric* matrix = nullptr;

  /// What the members that failed get.
  double of_failed = std::numeric_limits<double>::quiet_NaN();
};

/// The sides are (members, n, columns).
template <class AnyBackend>
void substitute(const AnyBackend& backend, const Cholesky& factor, const Sides& sides,
                const SolveOptions& options = {});

/// Improves solutions, by position, until their residuals are those of a Cholesky factor. Waits for
/// each step, and throws `ConvergenceError` after 20.
template <class AnyBackend>
void refine(const AnyBackend& backend, const Cholesky& factor, const Symmetric& matrix,
            const double* b, double* x, int columns);

/// For the members whose pivots have passed and that are `doubtful`: a row of a component that is
/// singular to within rounding, or -1. Mostly it takes half a solve and one wait.
template <class AnyBackend>
std::vector<index_t> find_singular_rows(const AnyBackend& backend, const Cholesky& factor,
                                        const Symmetric& matrix, std::vector<bool> doubtful);

/// How far rounding can move a row's share of x^T H x: see definiteness.cpp.
ZONO_INLINE double noise_of(const StructureView& view, index_t row) {
  return std::numeric_limits<double>::epsilon() *
         (static_cast<double>(view.starts[row + 1] - view.starts[row]) + 3);
}

/// L of the only member, with its rows and columns at `places` unless that is null.
template <class AnyBackend>
Columns columns_of(const AnyBackend& backend, const Cholesky& factor, const std::int32_t* places,
                   double negligible);

}  // namespace zono::sparse
