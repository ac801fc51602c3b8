#pragma once

#include "core/call/match.hpp"

namespace zono::sparse {

inline constexpr Signature kSolve = "A(n, n), B(*sides), x0?(*sides) -> X(*sides)";

/// B is (n,) or (n, k).
Match match_solve(GivenShapes shapes);

/// The number of columns of a right-hand side for a batch. It may have 1 for any of those axes.
index_t count_columns(const char* name, const Shape& shape, const Shape& batch, index_t size);

/// The same with the batch's own axes.
Shape whole_shape(Shape shape, const Shape& batch);

/// What the rows and columns of `inverse_entries` broadcast to.
Shape shape_of_pairs(const Shape& rows, const Shape& columns);

}  // namespace zono::sparse
