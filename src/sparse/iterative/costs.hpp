#pragma once

// The choice of a method follows from counts and these rough speeds, never from a clock or the
// number of threads, so that it repeats.

#include "sparse/matrix/symmetric.hpp"
#include "zono/context.hpp"

namespace zono::sparse {

/// In seconds. Only their ratios matter.
struct Costs {
  /// What a step of conjugate gradients, a cycle and a set-up cost however small they are.
  double per_step;
  double per_cycle;
  double per_multigrid;
  double per_factorisation;

  double per_byte;
  double per_flop;

  /// The analysis, for each entry of the matrix.
  double per_grid_entry;
  double per_graph_entry;

  static Costs of(Device device) {
    return device.is_cuda() ? Costs{2e-5, 2e-4, 6e-3, 2e-3, 5e-13, 5e-14, 5e-10, 2e-8}
                            : Costs{1e-6, 3e-5, 1e-3, 1e-4, 2.5e-11, 6e-12, 1.2e-8, 8e-8};
  }

  double step(const Structure& structure, index_t columns) const {
    return per_step + per_byte * static_cast<double>(12 * structure.entries() +
                                                     100 * structure.size() * columns);
  }

  /// A step with multigrid.
  double cycle(const Structure& structure, index_t columns) const {
    return per_cycle + 4 * step(structure, columns);
  }

  double set_up(const Structure& structure) const {
    return per_multigrid + 70 * (step(structure, 1) - per_step);
  }
};

}  // namespace zono::sparse
