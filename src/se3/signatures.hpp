#pragma once

#include "core/call/match.hpp"
#include "zono/se3.hpp"

namespace zono::se3 {

/// Poses have two forms, so each argument is two operands, of which one is given.
inline constexpr Signature kDistance =
    "p?(..., 7), p_matrices?(..., 4, 4), q?(..., 7), q_matrices?(..., 4, 4) -> out(...)";
inline constexpr Signature kQuery = "index(), q(*rows) -> distances(*batch, k), indices(*batch, k)";

Match match_distance(GivenShapes shapes, const Options& options);
Match match_query(GivenShapes shapes, const index_t& k);

}  // namespace zono::se3
