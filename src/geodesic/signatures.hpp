#pragma once

#include "core/call/match.hpp"
#include "zono/geodesic.hpp"

namespace zono::geodesic {

// Which axes are the batch's and which the grid's follows from the sources, the mask or the level.
// A second result that is not wanted has the shape (0).
inline constexpr Signature kDistance =
    "metric(*field), sources?(*batch, s, d=2:6), mask?(*marks), walls?(*barred), "
    "source_values?(*starts), drift?(*flow), at?(*probes) -> out(*batch, *item), "
    "nearest(*lead, *tail)";
inline constexpr Signature kSignedDistance =
    "level(*whole), metric(*field), walls?(*barred), extend?(*whole) -> out(*whole), "
    "extended(*kept)";
inline constexpr Signature kPaths =
    "distance(*grid), metric(*field), tips(t, d=2:6), sources?(s, d), mask?(*grid), "
    "drift?(*flow) ->";

Match match_distance(GivenShapes shapes, const Options& options, bool wants_nearest);
Match match_signed_distance(GivenShapes shapes, const Options& options);
Match match_paths(GivenShapes shapes, const std::vector<double>& spacing,
                  const std::vector<bool>& periodic);

}  // namespace zono::geodesic
