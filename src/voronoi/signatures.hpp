#pragma once

#include "core/call/match.hpp"
#include "zono/voronoi.hpp"

namespace zono::voronoi {

inline constexpr Signature kDecompose =
    "matrices(..., d, d) -> weights(..., K), offsets(..., K, d)";
inline constexpr Signature kDecomposePacked =
    "matrices(..., entries) -> weights(..., K), offsets(..., K, d)";

inline constexpr Signature kReduce =
    "matrices(..., d, d) -> basis(..., d, d), vertex(...), objective(...)";
inline constexpr Signature kReducePacked =
    "matrices(..., entries) -> basis(..., d, d), vertex(...), objective(...)";

inline constexpr Signature kReconstruct =
    "weights(..., K), offsets(..., K, d=1:6) -> matrices(..., d, d)";

Match match_decompose(GivenShapes shapes, const Options& options);
Match match_reduce(GivenShapes shapes, const Options& options);

}  // namespace zono::voronoi
