#pragma once

#include "core/call/match.hpp"
#include "zono/lattice.hpp"

namespace zono::lattice {

inline constexpr Signature kGaussianFilter =
    "values(..., n, c), positions(..., n, d), queries?(..., m, d) -> out(..., m, c)";
inline constexpr Signature kBuild =
    "positions(..., n, d=1:16), support?(..., s, d) -> lattice(..., n, d)";
inline constexpr Signature kFilter =
    "lattice(..., n, d), values(..., n, c), queries?(..., m, d) -> out(..., m, c)";

/// For either filter. Without queries, the result is read at the positions.
inline Match match_filter(const Signature& signature, GivenShapes shapes) {
  Match match(signature, shapes);
  if (!shapes[signature.parameter("queries")]) {
    match.define_as("m", "n");
  }
  if (&signature == &kFilter) {
    match.set_batch_rank("queries", -1);  // Theirs must broadcast to the lattice's.
  }
  return match;
}

/// What a call of `gaussian_filter` does; `kAuto` stands for the lattice with the exact filter
/// behind it. Throws if that cannot take the call.
template <Real T>
Method method_for(const Match& match, const Options<T>& options);

}  // namespace zono::lattice
