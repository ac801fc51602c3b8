#pragma once

#include <functional>
#include <limits>
#include <memory>

#include "sparse/factor/analysis.hpp"
#include "sparse/sides.hpp"

namespace zono::sparse {

/// A pivot fails unless it exceeds this times its diagonal entry times the rows in its subtree of
/// the elimination tree. A singular matrix leaves about a thirtieth of that.
constexpr double kPivotMargin = 16 * std::numeric_limits<double>::epsilon();

struct Cholesky {
  std::shared_ptr<const Structure> structure;
  Analysis analysis;
  Array<double, 1> panels;
  double logdet = 0;
};

/// Analyses and factors. Throws `MemoryError`, or `NotPositiveDefiniteError` with the lowest row
/// that failed and has no failure below it.
template <class AnyBackend>
Cholesky factorise(const AnyBackend& backend, const Symmetric& matrix, Ordering ordering,
                   double margin = kPivotMargin);

/// Factors a matrix whose nonzeros lie inside the structure. `MemoryError` leaves the old factor as
/// it was; `on_start` is called once that is past.
template <class AnyBackend>
void refactorise(const AnyBackend& backend, Cholesky& factor, const Symmetric& matrix,
                 const std::function<void()>& on_start);

template <class AnyBackend>
void substitute(const AnyBackend& backend, const Cholesky& factor, const Sides& sides);

}  // namespace zono::sparse
