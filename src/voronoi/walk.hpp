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

template <int d>
  requires(d >= 4)
ZONO_INLINE Solution<d> optimise(const Atlas<d>& atlas, Rebased<d> start) {
  make_obtuse(start);
  Symmetric<Exact, d> gram;
  each_in_triangle<d>(
      [&](int i, int j) { gram(i, j) = std::llrint(start.gram(i, j) / kGridStep); });

  Solution<d> solution{.offsets = start.offsets, .form = kFormA<d>, .weights = {}};
  std::conditional_t<d == 4, Frames, Simplex<d>> cone;
  while (const VectorSet facet = cone.violated_facet(atlas, solution.form, gram)) {
    const Crossing<d> crossing = atlas.crossing(solution.form, facet);
    solution.form = crossing.neighbour;
    solution.offsets = crossing.offsets * solution.offsets;
    gram = congruent(crossing.basis, gram);
  }
  cone.choose(atlas, solution);
  return solution;
}

}  // namespace zono::voronoi
