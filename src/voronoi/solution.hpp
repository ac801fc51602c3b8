#pragma once

#include <type_traits>

#include "voronoi/forms.hpp"
#include "voronoi/reduction.hpp"
#include "voronoi/tableau.hpp"
#include "zono/voronoi.hpp"

namespace zono::voronoi {

template <int d>
constexpr int kSlots = num_weights(d);

/// Up to three dimensions, slot k holds the weight of minimal vector k, and there is no choice.
struct NoChoice {
  template <class Gradient>
  ZONO_INLINE Gradient pull_back(const Gradient& grad) const {
    return grad;
  }
};

/// In four, slot k holds the weight of minimal vector k too. At D4 it depends on which vector of
/// each frame weighs least.
struct LightestOfFrames {
  using D4 = PerfectForm<4, 0>;

  VectorSet vectors = 0;  ///< Empty at A4.

  ZONO_INLINE std::array<double, 10> pull_back(std::array<double, 12> grad) const {
    constexpr auto kFrames = D4::kFrames;
    std::array<double, 3> sums{};
    each<3, 4>([&](int frame, int k) { sums[frame] += grad[kFrames[frame][k]]; });
    const double mean = (sums[0] + sums[1] + sums[2]) / 3;
    each<3, 4>([&](int frame, int k) {
      const int vector = kFrames[frame][k];
      grad[vector] += (vectors >> vector & 1) != 0 ? mean - sums[frame] : 0;
    });
    std::array<double, 10> result;
    each<10>([&](int k) { result[k] = grad[k]; });
    return result;
  }
};

/// How the slots' weights follow, linearly, from those of the reference vectors.
template <int d>
using Choice =
    std::conditional_t<d <= 3, NoChoice, std::conditional_t<d == 4, LightestOfFrames, Tableau<d>>>;

template <int d>
struct Solution {
  /// The basis in which the optimal form is the tabulated one: the rows of A^-T.
  Basis<d> offsets;
  int form;
  std::array<double, kSlots<d>> weights;
  Choice<d> choice{};
  Verdict verdict = Verdict::kSolved;
};

}  // namespace zono::voronoi
