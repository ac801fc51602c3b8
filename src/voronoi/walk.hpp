#pragma once

// From four dimensions on: Voronoi's walk from one perfect form to the next, until the matrix lies
// in the form's cone. It runs on integers, so ties are exact, every step lowers the objective, and
// no weight comes out negative.

#include "voronoi/frames.hpp"
#include "voronoi/reduction.hpp"
#include "voronoi/simplex.hpp"

namespace zono::voronoi {

/// Turns the basis vectors against each other, as the cone of A_d wants them.
template <int d>
ZONO_INLINE void make_obtuse(Rebased<d>& rebased) {
  each<2, d>([&](int pass, int i) {
    double lean = 0;
    each<d>([&](int j) {
      if (j < i || (pass > 0 && j > i)) {
        lean += rebased.gram(i, j);
      }
    });
    if (pass > 0 || i > 0) {
      reverse_if_positive(rebased, i, lean);
    }
  });
}

/// `congruent(move, gram)`. A GPU multiplies 32 bits four times as fast as 64, so there the entries
/// are cut in two where the moves are small enough for both parts to stay within 32 bits.
template <int d>
ZONO_INLINE Symmetric<Exact, d> moved(const Move<d>& move, const Symmetric<Exact, d>& gram) {
  if constexpr (kIsOnGpu && d <= 5) {
    constexpr int kLowBits = 26;
    static_assert(Exact{kLongestMove<d> * kLongestMove<d>} << kLowBits <= INT32_MAX);
    Symmetric<std::uint32_t, d> low;
    Symmetric<std::uint32_t, d> high;
    each<kTriangle<d>>([&](int k) {
      low.entries[k] = gram.entries[k] & ((1 << kLowBits) - 1);
      high.entries[k] = gram.entries[k] >> kLowBits;
    });
    low = congruent(move, low);
    high = congruent(move, high);
    Symmetric<Exact, d> result;
    each<kTriangle<d>>([&](int k) {
      result.entries[k] = (Exact{static_cast<std::int32_t>(high.entries[k])} << kLowBits) +
                          static_cast<std::int32_t>(low.entries[k]);
    });
    return result;
  } else {
    return congruent(move, gram);
  }
}

/// Keeps the warps of a GPU's block in the same part of the code, since all of it overflows the
/// instruction cache. Returns whether any thread that it waited for is still walking.
template <int d>
ZONO_INLINE bool keep_in_step(bool is_walking) {
  return d >= 5 ? any_in_block(is_walking) : is_walking;
}

template <int d>
  requires(d >= 4)
ZONO_INLINE Solution<d> optimise(const Atlas<d>& atlas, Rebased<d> start) {
  make_obtuse(start);
  Symmetric<Exact, d> gram;
  // Reduction can leave all entries small, but pivots are chosen by the leading bits.
  const int gain = std::max(-exponent_of(start.gram), 0);
  each_in_triangle<d>(
      [&](int i, int j) { gram(i, j) = std::llrint(start.gram(i, j) / kGridStep) << gain; });

  Solution<d> solution{.offsets = start.offsets, .form = kFormA<d>, .weights = {}};
  std::conditional_t<d == 4, Frames, Simplex<d>> cone;
  for (bool is_walking = true; keep_in_step<d>(is_walking);) {
    const VectorSet facet = is_walking ? cone.violated_facet(atlas, solution.form, gram) : 0;
    is_walking = facet != 0;
    keep_in_step<d>(is_walking);
    if (is_walking) {
      const Crossing<d> crossing = atlas.crossing(solution.form, facet);
      solution.form = crossing.neighbour;
      solution.offsets = crossing.offsets * solution.offsets;
      gram = moved(crossing.basis, gram);
      cone = {};  // Frees its registers for the lines above.
    }
  }
  cone.choose(atlas, kGridStep * power_of_two(-gain), solution);
  return solution;
}

}  // namespace zono::voronoi
