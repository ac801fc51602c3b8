#pragma once

#include "core/call/match.hpp"
#include "zono/so3.hpp"

namespace zono::so3 {

inline constexpr Signature kDistance = "p(..., 4), q(..., 4) -> out(...)";
inline constexpr Signature kCdist = "p(m, 4), q(n, 4) -> out(m, n)";
inline constexpr Signature kBoxDistance = "q(..., 4), lower(..., 4), upper(..., 4) -> out(...)";
inline constexpr Signature kChildDistances =
    "q(..., 4), lower(..., 4), upper(..., 4) -> out(..., 16)";
inline constexpr Signature kFromMatrix = "matrices(..., 3, 3) -> out(..., 4)";
inline constexpr Signature kFromEuler = "angles(..., 3) -> out(..., 4)";
inline constexpr Signature kRelative = "p(..., 4), q(..., 4) -> out(..., 4)";
inline constexpr Signature kQuery = "index(), q(..., 4) -> distances(..., k), indices(..., k)";
inline constexpr Signature kQueryRadius = "index(), q(..., 4) ->";

/// Of a rotation under both symmetries. Throws if they are too many.
index_t count_images(const Convention& convention);

/// Where a shape is refused that may be one of pose matrices, the error says what to do with those.
Match match_rotations(const Signature& signature, GivenShapes shapes);

Match match_distance(GivenShapes shapes, const Options& options);
Match match_cdist(GivenShapes shapes, const Options& options);
Match match_euler(GivenShapes shapes, const EulerOptions& options);
Match match_query(GivenShapes shapes, const index_t& k);

}  // namespace zono::so3
