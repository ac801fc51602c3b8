// The levels of a multigrid, and a V-cycle through them.

#include "sparse/iterative/multigrid.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "core/parallel/select.hpp"
#include "sparse/iterative/rows.hpp"

namespace zono::sparse {
namespace {

/// A level of so few rows is factored as one dense front.
constexpr index_t kCoarsestRows = 256;

/// A level must have at most this share of the entries of the one above.
constexpr double kLeastShrinking = 0.75;

/// Aggregates are too stiff, since they move as blocks, so their correction is scaled up.
constexpr double kOvercorrection = 1.6;

/// Each smooths by x += weight (b - A x) / (the row's sum of magnitudes), whose eigenvalues are at
/// most 1. Together they make Chebyshev's polynomial for those above a quarter.
constexpr std::array kWeights = {1.12, 2.8};

Array<double, 1> damping_of(const ThisBackend& backend, const Symmetric& matrix) {
  auto damping = backend.allocate<double>(matrix.size());
  const auto add_up = [view = matrix.structure->view(), values = matrix.values.data(),
                       out = damping.data()] ZONO_ANYWHERE(index_t row) {
    double sum = 0;
    for (index_t entry = view.starts[row]; entry < view.starts[row + 1]; ++entry) {
      sum += std::abs(values[entry]);
    }
    out[row] = 1 / sum;
  };
  for_each(backend, "multigrid.damping", matrix.size(), add_up, 8);
  return damping;
}

void list_members(const ThisBackend& backend, index_t coarse_size, Multigrid::Level& level) {
  const index_t size = level.aggregates.size();
  auto keys = backend.allocate<std::uint64_t>(size);
  level.members = backend.allocate<std::uint32_t>(size);
  const auto pair = [=, aggregates = level.aggregates.data(), key = keys.data(),
                     members = level.members.data()] ZONO_ANYWHERE(index_t row) {
    key[row] = std::min<index_t>(aggregates[row], coarse_size);
    members[row] = row;
  };
  for_each(backend, "multigrid.members", size, pair);
  sort(backend, keys, bit_width(coarse_size), &level.members);
  const auto aggregate_of = [key = keys.data()] ZONO_ANYWHERE(index_t i) { return key[i]; };
  level.member_starts =
      segment_starts(backend, "multigrid.starts", size, coarse_size, aggregate_of);
}

Cholesky factor_densely(const ThisBackend& backend, const Symmetric& matrix) {
  GridOrder order{{{Node::leaf(0, static_cast<std::int32_t>(matrix.size()))}},
                  backend.allocate<std::uint32_t>(matrix.size())};
  order.tree.end_level();
  for_each(backend, "multigrid.rows", matrix.size(),
           [rows = order.rows.data()] ZONO_ANYWHERE(index_t row) { rows[row] = row; });
  Cholesky factor{
      std::make_shared<const Symbolic>(analyse_grid(backend, matrix.structure, std::move(order)))};
  factorise(backend, factor, matrix, Definiteness::kKnown);
  return factor;
}

std::optional<Multigrid> build(const ThisBackend& backend, const Symmetric& finest, int columns) {
  Multigrid multigrid{&finest};
  std::vector<Multigrid::Level>& levels = multigrid.levels;
  levels.emplace_back();
  while (true) {
    const Symmetric& matrix = multigrid.matrix(levels.size() - 1);
    Multigrid::Level& level = levels.back();
    if (matrix.size() <= kCoarsestRows) {
      multigrid.factor = factor_densely(backend, matrix);
      return multigrid.factor->failure ? std::nullopt : std::optional(std::move(multigrid));
    }
    level.damping = damping_of(backend, matrix);
    level.spare = backend.allocate<double>(matrix.size() * columns);
    auto [aggregates, coarse] = aggregate(backend, matrix);
    const index_t size = coarse.size();
    if (size == 0 || static_cast<double>(coarse.values.size()) >
                         kLeastShrinking * static_cast<double>(matrix.values.size())) {
      return levels.size() == 1 ? std::nullopt : std::optional(std::move(multigrid));
    }
    level.aggregates = std::move(aggregates);
    list_members(backend, size, level);
    levels.push_back({.matrix = std::move(coarse),
                      .b = backend.allocate<double>(size * columns),
                      .x = backend.allocate<double>(size * columns)});
  }
}

/// One level's part in a cycle.
struct Visit {
  const ThisBackend& backend;
  Rows rows;
  const double* damping;
  const double* b;

  void start(double weight, double* x) const {
    const auto scale = [=, damping = damping, b = b]
        ZONO_ANYWHERE(index_t row, int, index_t i) { x[i] = weight * damping[row] * b[i]; };
    for_each_element(backend, "multigrid.start", rows.view.size, rows.columns, scale);
  }

  void smooth(double weight, const double* from, double* to) const {
    const auto relax = [=, rows = rows, damping = damping, b = b]
        ZONO_ANYWHERE(index_t row, int column, index_t i) {
          to[i] = from[i] + weight * damping[row] * (b[i] - rows.product(row, column, from));
        };
    for_each_element(backend, "multigrid.smooth", rows.view.size, rows.columns, relax, 16);
  }

  /// Sums the residual of x over each aggregate. `spare` is scratch.
  void restrict_to(const Multigrid::Level& level, const double* x, double* spare,
                   double* coarse) const {
    const auto residual = [=, rows = rows, b = b]
        ZONO_ANYWHERE(index_t row, int column, index_t i) {
          spare[i] = b[i] - rows.product(row, column, x);
        };
    for_each_element(backend, "multigrid.residual", rows.view.size, rows.columns, residual, 16);
    const auto add_up = [=, starts = level.member_starts.data(), members = level.members.data(),
                         columns = rows.columns] ZONO_ANYWHERE(index_t row, int column, index_t i) {
      double sum = 0;
      for (index_t k = starts[row]; k < starts[row + 1]; ++k) {
        sum += spare[index_t{members[k]} * columns + column];
      }
      coarse[i] = sum;
    };
    for_each_element(backend, "multigrid.restrict", level.member_starts.size() - 1, rows.columns,
                     add_up, 16);
  }

  void correct(const Multigrid::Level& level, const double* coarse, double* x) const {
    const auto add = [=, aggregates = level.aggregates.data(), columns = rows.columns]
        ZONO_ANYWHERE(index_t row, int column, index_t i) {
          if (aggregates[row] != kNothing) {
            x[i] += kOvercorrection * coarse[index_t{aggregates[row]} * columns + column];
          }
        };
    for_each_element(backend, "multigrid.correct", rows.view.size, rows.columns, add);
  }
};

}  // namespace

template <class AnyBackend>
std::optional<Multigrid> build_multigrid(const AnyBackend& backend, const Symmetric& matrix,
                                         int columns) {
  try {
    return build(backend, matrix, columns);
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
}

template <class AnyBackend>
void cycle(const AnyBackend& backend, Multigrid& multigrid, const double* b, double* x,
           int columns) {
  std::vector<Multigrid::Level>& levels = multigrid.levels;
  const auto visit_at = [&](index_t depth) {
    const Symmetric& matrix = multigrid.matrix(depth);
    return Visit{backend,
                 {matrix.structure->view(), matrix.values.data(), columns},
                 levels[depth].damping.data(),
                 depth == 0 ? b : levels[depth].b.data()};
  };
  const auto x_at = [&](index_t depth) { return depth == 0 ? x : levels[depth].x.data(); };
  const index_t coarsest = std::ssize(levels) - 1;
  const index_t smoothed = multigrid.factor ? coarsest : coarsest + 1;
  for (index_t depth = 0; depth < smoothed; ++depth) {
    const Visit visit = visit_at(depth);
    double* const spare = levels[depth].spare.data();
    visit.start(kWeights[0], spare);
    visit.smooth(kWeights[1], spare, x_at(depth));
    if (depth < coarsest) {
      visit.restrict_to(levels[depth], x_at(depth), spare, levels[depth + 1].b.data());
    }
  }
  if (multigrid.factor) {
    backend.copy(visit_at(coarsest).b, x_at(coarsest),
                 multigrid.factor->size() * columns * sizeof(double));
    divide(backend, *multigrid.factor, Half::kBoth, x_at(coarsest), columns);
  }
  for (index_t depth = smoothed - 1; depth >= 0; --depth) {
    const Visit visit = visit_at(depth);
    if (depth < coarsest) {
      visit.correct(levels[depth], x_at(depth + 1), x_at(depth));
    }
    visit.smooth(kWeights[1], x_at(depth), levels[depth].spare.data());
    visit.smooth(kWeights[0], levels[depth].spare.data(), x_at(depth));
  }
}

ZONO_FOR_THIS_BACKEND(build_multigrid);
ZONO_FOR_THIS_BACKEND(cycle);

}  // namespace zono::sparse
