#pragma once

// Up to three dimensions A_d is the only perfect form, and a basis that is reduced in pairs is at
// most one step of Selling's algorithm from it.

#include "voronoi/atlas.hpp"
#include "voronoi/reduction.hpp"
#include "voronoi/solution.hpp"

namespace zono::voronoi {

/// Renumbers the basis 1, 2, 0 if `is_wanted`.
ZONO_INLINE void rotate_if(bool is_wanted, Rebased<3>& rebased) {
  const Rebased<3> old = rebased;
  each<3, 3>([&](int i, int j) {
    rebased.offsets(i, j) = is_wanted ? old.offsets((i + 1) % 3, j) : old.offsets(i, j);
    rebased.gram(i, j) = is_wanted ? old.gram((i + 1) % 3, (j + 1) % 3) : old.gram(i, j);
  });
}

/// Makes the least entry off the diagonal the one between vectors 0 and 1.
ZONO_INLINE void put_weakest_pair_first(Rebased<3>& rebased) {
  const auto size = [&](int i, int j) { return std::abs(rebased.gram(i, j)); };
  each<2>([&](int) { rotate_if(size(1, 2) < size(0, 1) || size(0, 2) < size(0, 1), rebased); });
}

/// If the weight of e_0 - e_1 is negative, goes to the superbase in which it has the other sign.
/// Updating the weights, and not the matrix, keeps small ones free of the rounding of large ones.
ZONO_INLINE void take_selling_step(Solution<3>& solution) {
  const auto [w0, w1, w2, w02, w01, w12] = solution.weights;
  if (w01 < 0) {
    const double step = -w01;
    solution.weights = {w02 - step, w1 - step, w2 + step, w0 - step, step, w12 - step};
    each<3>(
        [&](int k) { solution.offsets(0, k) = solution.offsets(2, k) - solution.offsets(0, k); });
  }
}

template <int d>
  requires(d <= 3)
ZONO_INLINE Solution<d> optimise(const Atlas<d>& /*atlas*/, Rebased<d> rebased) {
  if constexpr (d == 3) {
    put_weakest_pair_first(rebased);
  }
  each<d - 1>([&](int i) { reverse_if_positive(rebased, i, rebased.gram(i, d - 1)); });
  Solution<d> solution{.offsets = rebased.offsets,
                       .form = kFormA<d>,
                       .weights = PerfectForm<d, kFormA<d>>::weights(rebased.gram.entries)};
  if constexpr (d == 3) {
    take_selling_step(solution);
  }
  // Only rounding leaves a weight below zero.
  each<kSlots<d>>(
      [&](int k) { solution.weights[k] = solution.weights[k] > 0 ? solution.weights[k] : 0; });
  return solution;
}

}  // namespace zono::voronoi
