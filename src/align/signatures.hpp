#pragma once

#include "core/call/match.hpp"
#include "zono/align.hpp"

namespace zono::align {

inline constexpr Signature kCloud = "points(n, 3) -> cloud()";

// The table gives an `Alignment` as its information, six of its figures, and its score.
inline constexpr Signature kRigid =
    "source(n, 3), target(m, 3) -> transform(4, 4), information(6, 6), figures(6)";
inline constexpr Signature kRefine =
    "source(n, 3), target(m, 3), initial?(4, 4) -> transform(4, 4), information(6, 6), figures(6)";

Match match_rigid(GivenShapes shapes, const Options& options);
Match match_refine(GivenShapes shapes, const Options& options);

void require_count(const char* name, index_t points);

inline Match match_cloud(GivenShapes shapes) {
  const Match match(kCloud, shapes);
  require_count("points", match["n"]);
  return match;
}

}  // namespace zono::align
