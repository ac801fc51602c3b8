// The inverse on the factor's pattern, from the root down. See tile.hpp for the recurrence.

#include <algorithm>
#include <array>
#include <span>

#include "sparse/inverse/inverse.hpp"
#include "sparse/inverse/tile.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {
namespace {

/// Gives each diagonal tile of the fronts the inverse of L's, a column at a time.
void invert_triangles(const ThisBackend& backend, const Cholesky& factor,
                      PerMember<double> inverse) {
  const std::vector<SmallLevel>& levels = factor.symbolic->small.levels;
  const index_t first = levels.empty() ? 0 : levels.back().positions.first;
  const auto invert = [=, map = factor.symbolic->map(), panels = factor.member_panels()]
      ZONO_ANYWHERE(index_t member, index_t i) {
        const Front& front = map.fronts[~map.owners[first + i]];
        const auto pivot = static_cast<int>(first + i - front.first_pivot);
        const Operand triangle = panel_tile(front, panels.of(member), pivot / kTile, pivot / kTile);
        const int own = pivot % kTile;
        std::array<double, kTile> x;
        for (int r = 0; r < round_up(triangle.rows, kAlignment); ++r) {
          x[r] = r == own ? 1 : 0;
        }
        // On a GPU, neighbours that read the same column at once share its loads.
        for (int k = kIsOnGpu ? 0 : own; k < triangle.rows; ++k) {
          const double* column = triangle.data + k * triangle.stride;
          const double solved = x[k] *= column[k];
          for (int r = k + 1; r < triangle.rows && k >= own; ++r) {
            x[r] -= column[r] * solved;
          }
        }
        double* out = inverse.of(member) + front.panel().at(pivot - own, pivot);
        for (int r = 0; r < round_up(triangle.rows, kAlignment); ++r) {
          out[r] = x[r];
        }
      };
  for_each_in_batch(backend, "sparse.invert_triangles", factor.members(), factor.size() - first,
                    invert, 256);
}

/// A row of a border.
struct Heir {
  std::int32_t front;
  std::int32_t parent_row;
};

/// Copies Z between the border rows of a level's fronts from their parents.
void inherit(const ThisBackend& backend, const Sweep& sweep, index_t border_rows,
             PerMember<double> inverse, PerMember<double> of_parents, PerMember<double> borders) {
  auto storage = backend.allocate<Heir>(border_rows);
  Heir* const heirs = storage.data();
  const auto find = [=] ZONO_ANYWHERE(const Team& team, index_t, index_t i) {
    const auto index = static_cast<std::int32_t>(sweep.first_front + i);
    const Front& front = sweep.fronts[index];
    for (int k = team.rank(); k < front.border; k += team.size()) {
      heirs[front.border_before + k] = {index,
                                        sweep.fronts[front.parent].row_at(front.border_rows[k])};
    }
  };
  for_each_team(backend, "sparse.heirs", 1, sweep.front_count, team_bits(kTile), find, 512);

  const auto copy = [=] ZONO_ANYWHERE(const Team& team, index_t member, index_t i) {
    const Front front = sweep.fronts[heirs[i].front];
    const Front parent = sweep.fronts[front.parent];
    const auto of_parent = [&](int row, int column) {
      const int below = row - parent.pivots;
      if (column >= parent.pivots) {
        return of_parents.of(member)[parent.update().at(below, column - parent.pivots)];
      }
      const int in_panel = below < 0 ? row : parent.border_in_panel() + below;
      return inverse.of(member)[parent.panel().at(in_panel, column)];
    };
    const auto own = static_cast<int>(i - front.border_before);
    const int column = heirs[i].parent_row;
    double* out = borders.of(member) + front.update().column(own);
    for (int k = own / kTile * kTile + team.rank(); k < front.update().height; k += team.size()) {
      const int row = k < front.border ? heirs[front.border_before + k].parent_row : -1;
      out[k] = row < 0 ? 0 : of_parent(std::max(row, column), std::min(row, column));
    }
  };
  for_each_team(backend, "sparse.inherit", sweep.members, border_rows, team_bits(kTile), copy,
                1 + border_rows / sweep.front_count);
}

void invert_fronts(const ThisBackend& backend, const Cholesky& factor, PerMember<double> inverse) {
  const Plan& plan = factor.symbolic->plan;
  std::array buffers = {backend.allocate<double>(factor.members() * plan.update_entries[0]),
                        backend.allocate<double>(factor.members() * plan.update_entries[1])};
  const auto borders_at = [&](index_t depth) {
    return PerMember<double>{buffers[depth % 2].data(), plan.update_entries[depth % 2]};
  };
  invert_triangles(backend, factor, inverse);
  Sweeps sweeps(backend, *factor.symbolic, factor.members());
  double queued_flops = 0;
  for (index_t depth = 0; depth < sweeps.levels(); ++depth) {
    const PerMember<double> borders = borders_at(depth);
    const Inversion step{
        sweeps.at(depth, kInvert), factor.member_panels(), inverse, {borders.data, borders.stride}};
    inherit(backend, step.sweep, plan.levels[depth].border_rows, inverse, borders_at(depth + 1),
            borders);
    in_parts(backend, step.sweep, 2 * plan.levels[depth].flops, queued_flops,
             [&](index_t begin, index_t end) { run(backend, step, begin, end); });
  }
}

/// The recurrence with tiles of one number. Each row of the border sums over the others alone; then
/// the rows of the triangle follow, from the last column to the first.
ZONO_INLINE void invert_small(const Team& team, const PanelMap& map, const SmallPanel& panel,
                              const double* factor, double* inverse) {
  for (int k = team.rank(); k < panel.border; k += team.size()) {
    std::array<double, kMaxSmallPivots> sums{};
    for (int j = 0; j < panel.border; ++j) {
      const double known = inverse[map.entry(panel.border_rows[k], panel.border_rows[j])];
      for (int c = 0; c < panel.pivots; ++c) {
        sums[c] -= known * factor[panel.border_row(j) + c];
      }
    }
    for (int c = panel.pivots - 1; c >= 0; --c) {
      const double* row = factor + panel.pivot_row(c);
      const double solved = inverse[panel.border_row(k) + c] = sums[c] * row[c];
      for (int earlier = 0; earlier < c; ++earlier) {
        sums[earlier] -= solved * row[earlier];
      }
    }
  }
  const auto solve = [&](int i, int c) {
    const double reciprocal = factor[panel.pivot_row(c) + c];
    double sum = i == c ? reciprocal : 0;
    for (int j = c + 1; j < panel.pivots + panel.border; ++j) {
      sum -= inverse[panel.row(std::max(i, j)) + std::min(i, j)] * factor[panel.row(j) + c];
    }
    inverse[panel.pivot_row(i) + c] = sum * reciprocal;
  };
  for (int c = panel.pivots - 1; c >= 0; --c) {
    team.wait();
    for (int i = c + 1 + team.rank(); i < panel.pivots; i += team.size()) {
      solve(i, c);
    }
    team.wait();
    if (team.rank() == 0) {
      solve(c, c);
    }
  }
}

}  // namespace

template <class AnyBackend>
Array<double, 1> invert_on_pattern(const AnyBackend& backend, const Cholesky& factor) {
  const Symbolic& symbolic = *factor.symbolic;
  backend.require_capacity(symbolic.plan.bytes() * static_cast<double>(factor.members()));
  auto storage = zeros<double>(backend, factor.panels.size());
  const PerMember<double> inverse{storage.data(), symbolic.plan.panel_entries};
  invert_fronts(backend, factor, inverse);
  const std::vector<std::uint32_t>& tasks = symbolic.small.task_starts;
  for (index_t i = std::ssize(symbolic.small.levels) - 2; i >= 0; --i) {
    // A GPU takes each supernode by itself, and the host each task from its last supernode down.
    const auto [first, count] = symbolic.small.levels[i].nodes;
    const std::span own_tasks(std::ranges::lower_bound(tasks, first),
                              std::ranges::lower_bound(tasks, first + count));
    const auto invert = [=, first = first, map = symbolic.map(), panels = factor.member_panels(),
                         starts = own_tasks.data()] ZONO_ANYWHERE(const Team& team, index_t member,
                                                                  index_t k) {
      const index_t begin = kThisIsGpu ? first + k : starts[k];
      for (index_t node = kThisIsGpu ? begin : starts[k + 1] - index_t{1}; node >= begin; --node) {
        invert_small(team, map, map.small(node), panels.of(member), inverse.of(member));
      }
    };
    const index_t border = 1 + symbolic.small.levels[i].border_rows / count;
    for_each_team(backend, "sparse.invert_small", factor.members(),
                  kThisIsGpu ? count : std::ssize(own_tasks), team_bits(border), invert, 1 << 15);
  }
  return storage;
}

ZONO_FOR_THIS_BACKEND(invert_on_pattern);

}  // namespace zono::sparse
