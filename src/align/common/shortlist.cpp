// From all candidates to the best few that differ.

#include <bit>

#include "align/coarse.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/group.hpp"

namespace zono::align {
namespace {

/// Takes the best candidate again and again, and each time strikes out those that are like it.
struct Shortlist {
  static constexpr int kThreads = 256;
  using Scratch = NoScratch;

  Candidate* candidates;
  int count;
  Candidate* best;
  int best_count;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int /*number*/, Scratch& /*scratch*/) const {
    constexpr double kAlikeCosine = 0.995;  // 0.1 radians
    constexpr double kAlikeShift = 0.1;
    for (int place = 0; place < best_count; ++place) {
      std::uint64_t key = 0;
      group.for_each(count, [&](int i) {
        const std::uint64_t rank = std::bit_cast<std::uint64_t>(candidates[i].merit) >> 16;
        key = greater(key, rank << 16 | (count - 1 - i));
      });
      const Candidate winner = candidates[count - 1 - (group.greatest(key) & 0xFFFF)];
      group.wait();
      group.for_each(count, [&](int i) {
        const Pose& pose = candidates[i].pose;
        if (cosine_between(pose.rotation, winner.pose.rotation) > kAlikeCosine &&
            squared_norm(pose.translation - winner.pose.translation) < kAlikeShift * kAlikeShift) {
          candidates[i].merit = 0;
        }
      });
      if (group.rank() == 0) {
        best[place] = winner;
      }
    }
  }
};

}  // namespace

template <class AnyBackend>
Candidates narrow_down(const AnyBackend& backend, const Scene& scene, Candidates candidates) {
  constexpr int kFinalists = 8;
  coarse::improve(backend, scene, candidates);
  const auto count = static_cast<int>(candidates.size());
  auto best = backend.template allocate<Candidate>(kFinalists);
  for_each_group(backend, "align.shortlist", 1,
                 Shortlist{candidates.data(), count, best.data(), kFinalists});
  return best;
}

ZONO_FOR_THIS_BACKEND(narrow_down);

}  // namespace zono::align
