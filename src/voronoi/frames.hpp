#pragma once

// In four dimensions the cones need no simplex method. A4 has just its ten reference vectors. D4
// has three frames of four vectors, and the same weight may be moved from all of one frame's to all
// of another's.

#include "voronoi/atlas.hpp"
#include "voronoi/solution.hpp"

namespace zono::voronoi {

/// Has the interface of `Simplex`.
class Frames {
 public:
  ZONO_INLINE VectorSet violated_facet(const Atlas<4>& /*atlas*/, int form,
                                       const Symmetric<Exact, 4>& gram) {
    *this = {};
    const auto weights = reference_weights(form, gram);
    each<10>([&](int k) { weights_[k] = weights[k]; });
    if (form == kFormA<4>) {
      each<10>([&](int k) { keep_if_less(k, margin_, lightest_); });
    } else {
      level_frames();
    }
    return margin_ < 0 ? lightest_ : 0;
  }

  /// Shares the margin equally among the frames.
  ZONO_INLINE void choose(const Atlas<4>& /*atlas*/, double unit, Solution<4>& solution) const {
    const double share = static_cast<double>(margin_) * (1.0 / 3);
    each<12>(
        [&](int k) { solution.weights[k] = (static_cast<double>(weights_[k]) + share) * unit; });
    solution.choice.vectors = lightest_;
  }

 private:
  ZONO_INLINE void level_frames() {
    constexpr auto kFrames = PerfectForm<4, 0>::kFrames;
    each<3>([&](int frame) {
      Exact least = weights_[kFrames[frame][0]];
      unsigned lightest = 1U << kFrames[frame][0];
      each<3>([&](int k) { keep_if_less(kFrames[frame][k + 1], least, lightest); });
      each<4>([&](int k) { weights_[kFrames[frame][k]] -= least; });
      margin_ += least;
      lightest_ |= lightest;
    });
  }

  ZONO_INLINE void keep_if_less(int vector, Exact& least, unsigned& lightest) const {
    if (weights_[vector] < least) {
      least = weights_[vector];
      lightest = 1U << vector;
    }
  }

  std::array<Exact, 12> weights_{};  ///< At D4, less the least of their frame.
  Exact margin_ =
      0;  ///< At D4, the sum of the frames' least weights. At A4, the least if negative.
  unsigned lightest_ = 0;  ///< The vectors that the margin comes from.
};

}  // namespace zono::voronoi
