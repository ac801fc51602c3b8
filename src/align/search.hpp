#pragma once

// The stages of the search. Poses lead from the centred and scaled source to the like target.

#include "align/scene.hpp"

namespace zono::align {

struct Candidate {
  Pose pose;

  /// Its votes, or later the sum of the weights of its matches.
  double merit;
};

using Candidates = Array<Candidate, 1>;

/// The poses for which the most pairs of samples vote.
template <class AnyBackend>
Candidates vote(const AnyBackend& backend, const Scene& scene);

/// Improves all candidates roughly and the best few finely. Returns the best one.
template <class AnyBackend>
Candidate refine(const AnyBackend& backend, const Scene& scene, Candidates candidates);

}  // namespace zono::align
