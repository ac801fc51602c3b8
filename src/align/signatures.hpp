#pragma once

#include "core/call/match.hpp"
#include "zono/align.hpp"

namespace zono::align {

inline constexpr Signature kRigid = "source(n, 3), target(m, 3) -> transform(4, 4)";

Match match_rigid(GivenShapes shapes, const Options& options);

}  // namespace zono::align
