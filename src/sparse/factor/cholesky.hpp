#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "sparse/factor/analysis.hpp"
#include "sparse/sides.hpp"

namespace zono::sparse {

/// Whether the caller knows a matrix to be definite, so that only its pivots need to be watched.
enum class Definiteness : std::uint8_t { kUnknown, kKnown };

struct Cholesky {
  std::shared_ptr<const Structure> structure;
  Analysis analysis;
  Array<double, 1> panels;
  double logdet = 0;
};

/// Analyses and factors. Throws `MemoryError`, or `NotPositiveDefiniteError` with a row of a
/// connected component that is indefinite, or singular to within rounding.
template <class AnyBackend>
Cholesky factorise(const AnyBackend& backend, const Symmetric& matrix, Ordering ordering,
                   Definiteness definiteness = Definiteness::kUnknown);

/// Factors a matrix whose nonzeros lie inside the structure. `MemoryError` leaves the old factor as
/// it was; `on_start` is called once that is past.
template <class AnyBackend>
void refactorise(const AnyBackend& backend, Cholesky& factor, const Symmetric& matrix,
                 const std::function<void()>& on_start);

template <class AnyBackend>
void substitute(const AnyBackend& backend, const Cholesky& factor, const Sides& sides);

/// Divides `x`, (positions, columns), by L in place.
template <class AnyBackend>
void substitute_forward(const AnyBackend& backend, const Cholesky& factor, double* x, int columns);

/// For a matrix whose pivots were positive: a row of a component that is singular to within
/// rounding, if there is one. Waits once if the diagonal dominates, and else mostly twice.
template <class AnyBackend>
std::optional<index_t> find_singular_row(const AnyBackend& backend, const Cholesky& factor,
                                         const Symmetric& matrix);

}  // namespace zono::sparse
