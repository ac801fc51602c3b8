// The numeric factorisation, from the leaves up.

#include <cmath>
#include <utility>

#include "core/runtime/text.hpp"
#include "sparse/factor/cholesky.hpp"
#include "sparse/factor/small_sweep.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

/// What a factorisation needs beside its result.
struct Workspace {
  Workspace(const ThisBackend& backend, const Symbolic& symbolic, index_t members)
      : updates{backend.allocate<double>(members * symbolic.plan.update_entries[0]),
                backend.allocate<double>(members * symbolic.plan.update_entries[1])},
        sums(backend.allocate<double>(members * symbolic.small.piece_sums)),
        sweeps(backend, symbolic, members) {}

  std::array<Array<double, 1>, 2> updates;
  Array<double, 1> sums;
  Sweeps sweeps;
};

/// Tells for each member whether its diagonal has both signs.
std::vector<bool> take_signs(const ThisBackend& backend, Cholesky& factor,
                             const Symmetric& matrix) {
  const StructureView view = matrix.structure->view();
  const index_t members = matrix.members();
  // Kernels read signs by whole tiles.
  const index_t count = members * view.size;
  factor.signs = zeros<double>(backend, count + kTile);
  const auto sign = [=, rows = factor.symbolic->rows.data(), diagonal = matrix.diagonal.data(),
                     signs = factor.signs.data()] ZONO_ANYWHERE(index_t member, index_t position) {
    const bool is_negative = diagonal[member * view.size + rows[position]] < 0;
    signs[member * view.size + position] = is_negative ? -1 : 1;
    return is_negative ? Sums{1, 0} : Sums{0, 1};
  };
  const auto counts = sum_in_batch(backend, "sparse.signs", members, view.size, sign);
  const auto magnitude = [=, values = matrix.values.data()]
      ZONO_ANYWHERE(index_t member, index_t row) {
        double sum = 0;
        for (index_t entry = view.starts[row]; entry < view.starts[row + 1]; ++entry) {
          sum += std::abs(values[member * view.entries + entry]);
        }
        return Sums{sum, 0};
      };
  factor.norms = sum_in_batch(backend, "sparse.norms", members, view.size, magnitude, Greatest());
  std::vector<bool> is_mixed;
  for (auto found = to_host(backend, counts.data(), members); const Sums& sums : found.span()) {
    is_mixed.push_back(sums[0] > 0 && sums[1] > 0);
  }
  return is_mixed;
}

void scatter_entries(const ThisBackend& backend, Cholesky& factor, const Symmetric& matrix) {
  const StructureView view = matrix.structure->view();
  const Symbolic& symbolic = *factor.symbolic;
  backend.zero(factor.panels.data(), factor.panels.size() * sizeof(double));
  const auto scatter = [=, bases = symbolic.bases.data(), offsets = symbolic.offsets.data(),
                        values = matrix.values.data(), panels = factor.panels.data(),
                        stride = symbolic.plan.panel_entries]
      ZONO_ANYWHERE(index_t member, index_t entry) {
        if (offsets[entry] != kNothing) {
          panels[member * stride + bases[view.rows[entry]] + offsets[entry]] =
              values[member * view.entries + entry];
        }
      };
  for_each_in_batch(backend, "sparse.scatter", matrix.members(), view.entries, scatter, 4);
}

void eliminate_levels(const ThisBackend& backend, Cholesky& factor, Workspace& work) {
  const Symbolic& symbolic = *factor.symbolic;
  const Plan& plan = symbolic.plan;
  const PerMember<double> panels{factor.panels.data(), plan.panel_entries};
  run(backend, symbolic.small,
      SmallElimination{.sweep = {symbolic, factor.members(), work.sweeps.of_small()},
                       .panels = panels,
                       .signs = factor.member_signs(),
                       .sums = {work.sums.data(), symbolic.small.piece_sums}});
  double queued_flops = 0;
  for (index_t depth = work.sweeps.levels() - 1; depth >= 0; --depth) {
    const index_t own = depth % 2;
    const Elimination step{
        .sweep = work.sweeps.at(depth, kEliminate),
        .panels = panels,
        .signs = factor.member_signs(),
        .child_updates = {work.updates[1 - own].data(), plan.update_entries[1 - own]},
        .updates = {work.updates[own].data(), plan.update_entries[own]}};
    in_parts(backend, step.sweep, plan.levels[depth].flops, queued_flops,
             [&](index_t begin, index_t end) { run(backend, step, begin, end); });
    backend.poll();
  }
}

}  // namespace

template <class AnyBackend>
void factorise(const AnyBackend& backend, Cholesky& factor, const Symmetric& matrix,
               Definiteness definiteness, const std::function<void()>& on_start) {
  const Plan& plan = factor.symbolic->plan;
  const index_t members = matrix.members();
  if (factor.panels.data() == nullptr) {
    backend.require_capacity(plan.bytes() * static_cast<double>(members));
    if (plan.is_hopeless()) {
      throw MemoryError(concatenate("this needs ", format_bytes(plan.bytes())));
    }
    factor.panels = backend.template allocate<double>(members * plan.panel_entries);
  }
  Workspace work(backend, *factor.symbolic, members);
  if (on_start) {
    on_start();
  }
  factor.batch = matrix.batch;
  factor.logdets.clear();
  factor.failure.reset();
  factor.failed = {};
  const std::vector<bool> is_mixed = factor.decomposition == Decomposition::kLdl
                                         ? take_signs(backend, factor, matrix)
                                         : std::vector<bool>(members);
  scatter_entries(backend, factor, matrix);
  eliminate_levels(backend, factor, work);
  work.updates = {};  // The estimate's vectors take their room.
  judge(backend, factor, matrix, definiteness, is_mixed);
}

ZONO_FOR_THIS_BACKEND(factorise);

}  // namespace zono::sparse
