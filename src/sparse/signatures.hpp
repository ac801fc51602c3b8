#pragma once

#include "core/call/match.hpp"

namespace zono::sparse {

/// For a matrix or for its factor.
inline constexpr Signature kSolve = "A(n, n), B(*sides) -> X(*sides)";

/// B is (n,) or (n, k).
Match match_solve(GivenShapes shapes);

}  // namespace zono::sparse
