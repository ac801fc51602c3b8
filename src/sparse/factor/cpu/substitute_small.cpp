// Divides by the panels of small supernodes on the host.

#include <algorithm>
#include <array>
#include <span>

#include "sparse/factor/cpu/small.hpp"

namespace zono::sparse {
namespace {

/// Solves for `kWidth` of the columns.
template <int kWidth>
class Solver {
 public:
  Solver(const SmallSubstitution& step, index_t member, int first_column)
      : sweep_(step.sweep),
        panels_(step.panels.of(member)),
        x_(step.x.of(member) + first_column),
        columns_(step.columns) {}

  /// For these positions, from other tasks.
  void subtract_uses(index_t begin, index_t end) const {
    constexpr std::uint32_t kUsesPerSum = 64;
    const std::uint32_t* starts = sweep_.use_starts;
    for (index_t position = begin; position < end; ++position) {
      if (starts[position] == starts[position + 1]) {
        continue;
      }
      const int count = count_alike(position, std::min(end, position + kMaxSmallPivots));
      Rows totals;
      Rows lost;
      for (int k = 0; k < count; ++k) {
        totals[k] = load(position + k);
        lost[k] = {};
      }
      for (std::uint32_t first = starts[position]; first < starts[position + 1];
           first += kUsesPerSum) {
        const Rows sums = sum_uses(first, std::min(first + kUsesPerSum, starts[position + 1]),
                                   starts[end], count);
        for (int k = 0; k < count; ++k) {
          each<kWidth>([&](int i) { add_carefully(totals[k][i], lost[k][i], sums[k][i]); });
        }
      }
      for (int k = 0; k < count; ++k) {
        subtract(totals[k], -1, lost[k]);
        store(position + k, totals[k], 1);
      }
      position += count - 1;
    }
  }

  /// Solves for a panel's pivots, and hands their products to the rows before `end`.
  template <class Count>
  void forward(const SmallPanel& panel, Count pivots, index_t end) const {
    std::array<Row, kMaxSmallPivots> solved;
    const double* row = panels_ + panel.start;
    each_pivot(pivots, pivots, [&](int i) {
      if (kWidth > 1) {
        prefetch(x_ + index_t{panel.first_pivot + i} * columns_ + kStreamAhead);
      }
      Row sum = load(panel.first_pivot + i);
      each_pivot(pivots, i, [&](int k) { subtract(sum, row[k], solved[k]); });
      solved[i] = store(panel.first_pivot + i, sum, row[i]);
      row += i + 1;
    });
    for (int k = 0; k < panel.border && panel.border_rows[k] < end; ++k, row += pivots) {
      Row sum = load(panel.border_rows[k]);
      for (int c = 0; c < pivots; ++c) {
        subtract(sum, row[c], solved[c]);
      }
      store(panel.border_rows[k], sum, 1);
    }
  }

  template <class Count>
  void backward(const SmallPanel& panel, Count pivots) const {
    std::array<Row, kMaxSmallPivots> sums;
    each_pivot(pivots, pivots, [&](int c) { sums[c] = load(panel.first_pivot + c); });
    const double* rows = panels_ + panel.border_row(0);
    for (int k = 0; k < panel.border; ++k, rows += pivots) {
      const Row known = load(panel.border_rows[k]);
      each_pivot(pivots, pivots, [&](int c) { subtract(sums[c], rows[c], known); });
    }
    each_pivot(pivots, pivots, [&](int from_last) {
      const int i = pivots - 1 - from_last;
      const double* row = panels_ + panel.pivot_row(i);
      const Row solved = store(panel.first_pivot + i, sums[i], row[i]);
      each_pivot(pivots, i, [&](int c) { subtract(sums[c], row[c], solved); });
    });
  }

 private:
  using Row = std::array<double, kWidth>;
  using Rows = std::array<Row, kMaxSmallPivots>;

  static void subtract(Row& sum, double weight, const Row& row) {
    each<kWidth>([&](int i) { sum[i] -= weight * row[i]; });
  }

  /// How many positions from this one on have uses by the same supernodes, and so in adjacent rows.
  int count_alike(index_t first, index_t end) const {
    const auto uses_of = [&](index_t position) {
      return std::span(sweep_.uses + sweep_.use_starts[position],
                       sweep_.uses + sweep_.use_starts[position + 1]);
    };
    index_t next = first + 1;
    while (next < end &&
           std::ranges::equal(uses_of(first), uses_of(next), {}, &Use::node, &Use::node)) {
      ++next;
    }
    return static_cast<int>(next - first);
  }

  /// For each of `count` such positions.
  Rows sum_uses(std::uint32_t first, std::uint32_t last, std::uint32_t end, int count) const {
    Rows sums;
    std::fill_n(sums.begin(), count, Row{});
    for (std::uint32_t i = first; i < last; ++i) {
      prefetch(x_ + prefetch_uses(sweep_, panels_, i, end, count).first_pivot * columns_);
      const SmallPanel source = sweep_.map.small(sweep_.uses[i].node);
      const double* row = panels_ + source.border_row(static_cast<int>(sweep_.uses[i].row));
      with_pivots(source.pivots, [&](auto pivots) {
        for (int k = 0; k < count; ++k, row += pivots) {
          Row own{};
          each_pivot(pivots, pivots,
                     [&](int c) { subtract(own, row[c], load(source.first_pivot + c)); });
          subtract(sums[k], -1, own);
        }
      });
    }
    return sums;
  }

  Row load(index_t position) const {
    Row row;
    each<kWidth>([&](int i) { row[i] = x_[position * columns_ + i]; });
    return row;
  }

  Row store(index_t position, Row row, double factor) const {
    each<kWidth>([&](int i) { x_[position * columns_ + i] = row[i] *= factor; });
    return row;
  }

  const SmallSweep& sweep_;
  const double* panels_;
  double* x_;
  index_t columns_;
};

template <int kWidth>
[[gnu::flatten]] void solve_stretch(const SmallSubstitution& step, index_t member, int first_column,
                                    const Stretch& stretch) {
  const Solver<kWidth> solver(step, member, first_column);
  if (step.is_forward) {
    solver.subtract_uses(stretch.begin, stretch.end);
    for (index_t node = stretch.first_node; node < stretch.end_node; ++node) {
      const SmallPanel panel = step.sweep.map.small(node);
      prefetch_panel(step.panels.of(member), panel, kStreamAhead);
      with_pivots(panel.pivots, [&](auto pivots) { solver.forward(panel, pivots, stretch.end); });
    }
    return;
  }
  for (index_t node = stretch.end_node - 1; node >= stretch.first_node; --node) {
    const SmallPanel panel = step.sweep.map.small(node);
    prefetch_panel(step.panels.of(member), panel, -kStreamAhead);
    with_pivots(panel.pivots, [&](auto pivots) { solver.backward(panel, pivots); });
  }
}

}  // namespace

void run(const CpuBackend& cpu, const SmallPart& part, const SmallSubstitution& step) {
  constexpr int kWide = 4;
  const auto solve = [&](index_t member, const Stretch& stretch) {
    int column = 0;
    for (; column + kWide <= step.columns; column += kWide) {
      solve_stretch<kWide>(step, member, column, stretch);
    }
    for (; column < step.columns; ++column) {
      solve_stretch<1>(step, member, column, stretch);
    }
  };
  const index_t count = std::ssize(part.levels);
  for (index_t i = step.is_forward ? 0 : 1; i < count; ++i) {
    each_task(cpu, part, part.levels[step.is_forward ? i : count - 1 - i], step.sweep.members,
              solve);
  }
}

}  // namespace zono::sparse
