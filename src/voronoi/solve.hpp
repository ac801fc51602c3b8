#pragma once

// The decomposition of one matrix, for whoever needs it inside a kernel.
//
// Every operation here is exact or correctly rounded, and none is a `multiply_add`, so all devices
// give the same bits. From five dimensions on, all threads of a block must call `solve` together.

#include "voronoi/selling.hpp"
#include "voronoi/walk.hpp"

namespace zono::voronoi {

template <int d>
ZONO_FLATTENED Solution<d> solve(const Atlas<d>& atlas, Symmetric<double, d> matrix) {
  const int exponent = exponent_of(matrix);
  each_in_triangle<d>([&](int i, int j) { matrix(i, j) *= power_of_two(-exponent); });

  Verdict verdict{};
  Solution<d> solution = optimise(atlas, reduce_basis(matrix, verdict));
  solution.verdict = verdict;
  each<kSlots<d>>([&](int k) { solution.weights[k] *= power_of_two(exponent); });
  return solution;
}

/// The offset of each slot, one after the other; zero where a slot is unused.
template <int d>
ZONO_INLINE std::array<std::int32_t, kSlots<d> * d> stencil(const Atlas<d>& atlas,
                                                            const Solution<d>& solution) {
  std::array<std::int32_t, kSlots<d> * d> offsets{};
  const auto set = [&](int slot, const LatticeVector<d>& vector) {
    each<d, d>([&](int k, int i) { offsets[slot * d + k] += vector[i] * solution.offsets(i, k); });
  };
  if constexpr (d <= 4) {
    with_form<d>(solution.form, [&]<class Form>(Form) {
      constexpr auto kVectors = Form::kVectors;
      each<kVectors.size()>([&](int slot) { set(slot, kVectors[slot]); });
    });
  } else {
    each<kSlots<d>>(
        [&](int slot) { set(slot, atlas.vector(solution.form, solution.choice.vector(slot))); });
  }
  return offsets;
}

/// From the gradient of the weights to the symmetric S for which a change dD of the matrix changes
/// the loss by tr(S dD).
template <int d>
ZONO_INLINE Symmetric<double, d> pull_back(const Solution<d>& solution,
                                           const std::array<double, kSlots<d>>& grad) {
  const auto of_reference = solution.choice.pull_back(grad);
  Symmetric<double, d> of_gram{
      with_form<d>(solution.form, [&]<class Form>(Form) { return Form::pull_back(of_reference); })};
  const double scale = 1.0 / denominator_of<d>(solution.form);
  // A packed entry off the diagonal stands for two.
  each_in_triangle<d>([&](int i, int j) { of_gram(i, j) *= i == j ? scale : scale / 2; });
  return congruent(transposed(dual(solution.offsets)), of_gram);
}

}  // namespace zono::voronoi
