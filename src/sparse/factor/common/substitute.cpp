// Solves with a factor: forward from the leaves up, and backward from the root down.

#include <cmath>
#include <initializer_list>

#include "core/math/integers.hpp"
#include "core/parallel/this_backend.hpp"
#include "sparse/factor/cholesky.hpp"

namespace zono::sparse {
namespace {

/// The columns that share one pass over the factor. It bounds the scratch memory.
constexpr index_t kPassColumns = 4 * kGroupColumns;

/// Some of the columns, in the order of elimination.
struct Pass {
  const std::uint32_t* rows;
  index_t size;
  index_t first_column;
  int columns;
  double* x;

  /// Where the caller's arrays have element `i` of `x`.
  ZONO_INLINE index_t source(index_t i, const Sides& sides) const {
    return rows[i / columns] * sides.columns + first_column + i % columns;
  }
};

void load(const ThisBackend& backend, const Pass& pass, const Sides& sides) {
  const auto gather = [=] ZONO_ANYWHERE(index_t i) {
    const index_t source = pass.source(i, sides);
    pass.x[i] = sides.b[source];
    if (!std::isfinite(pass.x[i])) {
      sides.not_finite.fail(source);
    }
  };
  for_each(backend, "sparse.permute", pass.size * pass.columns, gather, 4);
}

void store(const ThisBackend& backend, const Pass& pass, const Sides& sides) {
  const auto scatter = [=] ZONO_ANYWHERE(index_t i) {
    const index_t source = pass.source(i, sides);
    if (!sides.x.store(source, pass.x[i])) {
      sides.overflow.fail(source);
    }
  };
  for_each(backend, "sparse.unpermute", pass.size * pass.columns, scatter, 4);
}

/// `x` is (positions, columns).
void sweep(const ThisBackend& backend, const Cholesky& factor, std::initializer_list<Stage> stages,
           double* x, int columns) {
  const Plan& plan = factor.analysis.plan;
  const index_t levels = std::ssize(plan.levels);
  std::array carries = {backend.allocate<double>(plan.carry_rows[0] * columns),
                        backend.allocate<double>(plan.carry_rows[1] * columns)};
  const index_t per_stage = levels + plan.counters * ceil_div(columns, kGroupColumns);
  auto counters = zeros<std::uint32_t>(backend, std::ssize(stages) * per_stage);
  std::uint32_t* tickets = counters.data();
  for (const Stage stage : stages) {
    for (index_t level = 0; level < levels; ++level) {
      const index_t depth = stage == kForward ? levels - 1 - level : level;
      run(backend, Substitution{.sweep = factor.analysis.sweep(depth, stage, tickets),
                                .counters = tickets + levels,
                                .panels = factor.panels.data(),
                                .is_forward = stage == kForward,
                                .columns = columns,
                                .x = x,
                                .child_carries = carries[(depth + 1) % 2].data(),
                                .carries = carries[depth % 2].data()});
    }
    tickets += per_stage;
  }
}

}  // namespace

template <class AnyBackend>
void substitute_forward(const AnyBackend& backend, const Cholesky& factor, double* x, int columns) {
  sweep(backend, factor, {kForward}, x, columns);
}

template <class AnyBackend>
void substitute(const AnyBackend& backend, const Cholesky& factor, const Sides& sides) {
  const index_t size = factor.analysis.size();
  auto x = backend.template allocate<double>(size * std::min(sides.columns, kPassColumns));
  for (index_t first = 0; first < sides.columns && size > 0; first += kPassColumns) {
    if (first > 0) {
      wait_and_poll(backend);
    }
    const Pass pass{factor.analysis.rows.data(), size, first,
                    static_cast<int>(std::min(sides.columns - first, kPassColumns)), x.data()};
    load(backend, pass, sides);
    sweep(backend, factor, {kForward, kBackward}, pass.x, pass.columns);
    store(backend, pass, sides);
  }
}

ZONO_FOR_THIS_BACKEND(substitute_forward);
ZONO_FOR_THIS_BACKEND(substitute);

}  // namespace zono::sparse
