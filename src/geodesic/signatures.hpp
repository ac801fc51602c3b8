#pragma once

#include "core/call/match.hpp"
#include "zono/geodesic.hpp"

namespace zono::geodesic {

// The grid is the first d axes of the metric.
inline constexpr Signature kDistance =
    "metric(*field), sources(s, d=2:6), walls?(*grid), source_values?(*starts) -> out(*grid)";
inline constexpr Signature kPaths = "distance(*grid), metric(*field), tips(t, d=2:6) ->";

Match match_distance(GivenShapes shapes, const Options& options);
Match match_paths(GivenShapes shapes, const std::vector<double>& spacing);

}  // namespace zono::geodesic
