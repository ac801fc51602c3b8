#pragma once

// The stages of an alignment. Poses lead from the centred and scaled source to the like target.

#include "align/icp.hpp"
#include "zono/align.hpp"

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

/// Improves all candidates roughly, and returns the best few that differ.
template <class AnyBackend>
Candidates narrow_down(const AnyBackend& backend, const Scene& scene, Candidates candidates);

enum class Start : std::uint8_t {
  kFinalist,  ///< From `narrow_down`.
  kGuess,     ///< The caller's, of which motions that the surfaces leave free are kept.
};

/// Improves the candidates on the thinned surfaces.
template <class AnyBackend>
void descend(const AnyBackend& backend, const Scene& scene, Start start, Candidates& candidates);

struct Verdict {
  Pose pose;
  Reason reason;
  double rival;
};

/// On the best of the candidates. It stays on the device.
template <class AnyBackend>
Array<Verdict, 1> judge(const AnyBackend& backend, const Scene& scene, Start start,
                        const Candidates& candidates);

struct Polished {
  Pose pose;

  /// For turns about the moved centre of the source's frame, and shifts in the scene's unit.
  Stiffness stiffness;
  double variance;
};

/// Improves a pose, which lies on the device, on the scans' own points. Waits once.
template <class AnyBackend>
Polished polish(const AnyBackend& backend, const Scene& scene, const Scan& source,
                const TreeView& target, const Pose* pose);

}  // namespace zono::align
