// The numeric factorisation, from the leaves up.

#include <cmath>
#include <utility>

#include "core/call/call.hpp"
#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"
#include "core/runtime/text.hpp"
#include "sparse/factor/cholesky.hpp"
#include "zono/errors.hpp"

namespace zono::sparse {
namespace {

/// A kernel cannot be interrupted, so the host waits after this much work.
constexpr double kFlopsPerWait = 3e11;

/// What a factorisation needs beside its result.
struct Workspace {
  Workspace(const ThisBackend& backend, const Analysis& analysis)
      : updates{backend.allocate<double>(analysis.plan.update_entries[0]),
                backend.allocate<double>(analysis.plan.update_entries[1])},
        counters(backend.allocate<std::uint32_t>(analysis.plan.counters +
                                                 std::ssize(analysis.plan.levels))),
        table(backend, analysis.size(), 1),
        logdet(backend.allocate<double>(1)) {}

  std::array<Array<double, 1>, 2> updates;
  Array<std::uint32_t, 1> counters;
  ColumnSums table;
  Array<double, 1> logdet;
};

void scatter_entries(const ThisBackend& backend, Cholesky& factor, const Symmetric& matrix) {
  const StructureView view = matrix.structure->view();
  const Analysis& analysis = factor.analysis;
  backend.zero(factor.panels.data(), factor.panels.size() * sizeof(double));
  const auto scatter = [=, fronts = analysis.fronts.data(), owners = analysis.owners.data(),
                        positions = analysis.positions.data(), values = matrix.values.data(),
                        panels = factor.panels.data()] ZONO_ANYWHERE(index_t entry) {
    const std::int32_t pivot = positions[view.rows[entry]];
    const std::int32_t other = positions[view.columns[entry]];
    if (other < pivot || values[entry] == 0) {  // A zero may lie outside the structure.
      return;
    }
    const Front& front = fronts[owners[view.rows[entry]]];
    const index_t row =
        other < front.node.end
            ? other - front.node.first_pivot
            : front.border_in_panel() + lower_bound(front.border_rows, 0, front.border, other);
    panels[front.at(row, pivot - front.node.first_pivot)] = values[entry];
  };
  for_each(backend, "sparse.scatter", view.entries, scatter, 8);
}

void eliminate_levels(const ThisBackend& backend, Cholesky& factor, Workspace& work) {
  const Plan& plan = factor.analysis.plan;
  backend.zero(work.counters.data(), work.counters.size() * sizeof(std::uint32_t));
  double queued_flops = 0;
  for (index_t depth = std::ssize(plan.levels) - 1; depth >= 0; --depth) {
    const Elimination step{
        .sweep = factor.analysis.sweep(depth, kEliminate, work.counters.data() + plan.counters),
        .counters = work.counters.data(),
        .panels = factor.panels.data(),
        .child_updates = work.updates[(depth + 1) % 2].data(),
        .updates = work.updates[depth % 2].data()};
    const double flops = plan.levels[depth].flops;
    const index_t parts = 1 + static_cast<index_t>(flops / kFlopsPerWait);
    const index_t tasks = step.sweep.tasks();
    for (index_t part = 0; part < parts; ++part) {
      run(backend, step, tasks * part / parts, tasks * (part + 1) / parts);
      queued_flops += flops / static_cast<double>(parts);
      if (queued_flops > kFlopsPerWait) {
        wait_and_poll(backend);
        queued_flops = 0;
      }
    }
  }
}

/// Sets the log determinant, and returns the lowest row whose pivot was not positive. Such a row
/// drops out of the elimination, so it makes no other component fail.
std::optional<index_t> read_pivots(const ThisBackend& backend, Cholesky& factor, Workspace& work) {
  const Analysis& analysis = factor.analysis;
  const Call failures(backend);
  const auto term = [fronts = analysis.fronts.data(), owners = analysis.owners.data(),
                     rows = analysis.rows.data(), panels = factor.panels.data(),
                     failed = failures.finding()] ZONO_ANYWHERE(index_t position, int) {
    const Front& front = fronts[owners[rows[position]]];
    const index_t pivot = position - front.node.first_pivot;
    const double reciprocal = panels[front.at(pivot, pivot)];
    if (!(reciprocal > 0)) {
      failed.fail(rows[position]);
    }
    return Sums{-2 * std::log(reciprocal), 0};
  };
  sum_columns(backend, "sparse.pivots", work.table, term,
              [out = work.logdet.data()] ZONO_ANYWHERE(int, const Sums& sums) { *out = sums[0]; });
  factor.logdet = fetch(backend, work.logdet.data());
  const std::optional<Failure> failure = failures.first_failure();
  return failure ? std::optional(failure->index) : std::nullopt;
}

void compute(const ThisBackend& backend, Cholesky& factor, const Symmetric& matrix,
             Definiteness definiteness, Workspace& work) {
  scatter_entries(backend, factor, matrix);
  eliminate_levels(backend, factor, work);
  std::optional<index_t> row = read_pivots(backend, factor, work);
  work.updates = {};  // The estimate's vectors take their room.
  if (!row && definiteness == Definiteness::kUnknown) {
    row = find_singular_row(backend, factor, matrix);
  }
  if (row) {
    throw NotPositiveDefiniteError(
        concatenate("A is not positive definite: the rows connected to row ", *row,
                    " are indefinite or singular, to within rounding"),
        *row);
  }
}

}  // namespace

template <class AnyBackend>
Cholesky factorise(const AnyBackend& backend, const Symmetric& matrix, Ordering ordering,
                   Definiteness definiteness) {
  Cholesky factor{matrix.structure, analyse(backend, *matrix.structure, std::move(ordering)), {}};
  factor.panels = backend.template allocate<double>(factor.analysis.plan.panel_entries);
  Workspace work(backend, factor.analysis);
  compute(backend, factor, matrix, definiteness, work);
  return factor;
}

template <class AnyBackend>
void refactorise(const AnyBackend& backend, Cholesky& factor, const Symmetric& matrix,
                 const std::function<void()>& on_start) {
  Workspace work(backend, factor.analysis);
  on_start();
  compute(backend, factor, matrix, Definiteness::kUnknown, work);
}

ZONO_FOR_THIS_BACKEND(factorise);
ZONO_FOR_THIS_BACKEND(refactorise);

}  // namespace zono::sparse
