// Small supernodes on the host. Their panels are too narrow for vectors, so loops are unrolled for
// the usual numbers of pivots instead.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include "sparse/factor/small_sweep.hpp"

namespace zono::sparse {
namespace {

/// Uses point anywhere in memory, so their supernodes are asked for early, and then their rows.
constexpr std::uint32_t kAhead = 8;

/// In entries of the factor.
constexpr index_t kStreamAhead = 512;

/// Calls `body(pivots)`, with a constant if that is one of the usual numbers.
template <class Body>
ZONO_INLINE void with_pivots(int pivots, const Body& body) {
  switch (pivots) {
    case 1:
      return body(std::integral_constant<int, 1>());
    case 2:
      return body(std::integral_constant<int, 2>());
    case 3:
      return body(std::integral_constant<int, 3>());
    case 4:
      return body(std::integral_constant<int, 4>());
    case 6:
      return body(std::integral_constant<int, 6>());
    default:
      return body(pivots);
  }
}

/// Calls `body(i)` for the pivots before `end`. Unrolled by hand, since a compiler would first pair
/// up a loop's loads, which then wait for the single stores just before them.
template <class Count, class Body>
ZONO_INLINE void each_pivot(Count /*pivots*/, int end, const Body& body) {
  if constexpr (std::is_same_v<Count, int>) {
    for (int i = 0; i < end; ++i) {
      body(i);
    }
  } else {
    each<Count::value>([&](int i) { i < end ? body(i) : void(); });
  }
}

/// Each pivot waits for the one before, so the root and the quotient are taken side by side. With
/// the 4, the quotient of a normal number is normal.
ZONO_INLINE double quick_reciprocal_root(double pivot) {
  using Limits = std::numeric_limits<double>;
  const bool is_normal = pivot > Limits::min() && pivot <= Limits::max();
  return is_normal ? std::sqrt(pivot) / 4 * (4 / pivot) : reciprocal_root(pivot);
}

/// Asks for the row of a use that comes a little later. Returns its supernode, with the border from
/// that row on.
ZONO_INLINE SmallPanel prefetch_uses(const SmallSweep& sweep, const double* panels,
                                     std::uint32_t index, std::uint32_t end) {
  prefetch(sweep.map.nodes + sweep.uses[std::min(index + 2 * kAhead, end - 1)].node);
  const Use use = sweep.uses[std::min(index + kAhead, end - 1)];
  const SmallPanel panel = sweep.map.small(use.node);
  prefetch(panels + panel.border_row(static_cast<int>(use.row)));
  return {panel.start, panel.first_pivot, panel.pivots, panel.border, panel.border_rows + use.row};
}

/// A sweep goes through the panels in steps that are too uneven for the processor to foresee.
ZONO_INLINE void prefetch_panel(const double* panels, const SmallPanel& panel, index_t shift) {
  constexpr index_t kLine = 8;
  for (index_t i = panel.start; i < panel.border_row(panel.border); i += kLine) {
    prefetch(panels + std::max<index_t>(i + shift, 0));
  }
}

/// One member's panels, and the scratch of one task.
class Eliminator {
 public:
  Eliminator(const SmallElimination& step, index_t member)
      : sweep_(step.sweep), panels_(step.panels.of(member)), signs_(step.signs.of(member)) {}

  /// For these positions, from other tasks.
  void subtract_uses(index_t begin, index_t end) {
    for (index_t first = begin; first < end; ++first) {
      if (sweep_.use_starts[first] < sweep_.use_starts[first + 1]) {
        const Column target = sweep_.map.column(first);
        const index_t stop =
            std::min({end, first + kMaxSmallPivots, index_t{target.first_pivot} + target.pivots});
        subtract_from_columns(target, first, stop, sweep_.use_starts[end]);
        first = stop - 1;
      }
    }
  }

  /// Factors a panel, and hands its products to the columns before `end`.
  template <class Count>
  void eliminate(const SmallPanel& panel, Count pivots, index_t end) {
    factor(panel, pivots);
    for (int row = 0; row < panel.border && panel.border_rows[row] < end;) {
      const Column target = sweep_.map.column(panel.border_rows[row]);
      find_offsets(panel, row, target);
      row =
          subtract_products<false>(panel, pivots, row, target, target.first_pivot + target.pivots);
    }
  }

 private:
  /// A source gives to all these columns of one supernode at once, so its rows are looked up once.
  void subtract_from_columns(const Column& target, index_t first, index_t stop,
                             std::uint32_t end_use) {
    const std::uint32_t* starts = sweep_.use_starts;
    bool is_long = false;
    for (index_t position = first; position < stop; ++position) {
      is_long |= starts[position + 1] - starts[position] > kMaxWholeUses;
    }
    first_lost_ = first;
    lost_stride_ = target.offset(target.rows() - 1) + 1;
    lost_.assign(is_long ? (stop - first) * lost_stride_ : 0, 0);
    for (index_t position = first; position < stop; ++position) {
      const Column column = sweep_.map.column(position);
      for (std::uint32_t i = starts[position]; i < starts[position + 1]; ++i) {
        prefetch(prefetch_uses(sweep_, panels_, i, end_use).border_rows);
        const SmallPanel source = sweep_.map.small(sweep_.uses[i].node);
        const auto row = static_cast<int>(sweep_.uses[i].row);
        if (row == 0 || source.border_rows[row - 1] < first) {
          find_offsets(source, row, column);
          with_pivots(source.pivots, [&](auto pivots) {
            is_long ? subtract_products<true>(source, pivots, row, column, stop)
                    : subtract_products<false>(source, pivots, row, column, stop);
          });
        }
      }
    }
    for (index_t position = first; position < stop && is_long; ++position) {
      const Column column = sweep_.map.column(position);
      for (auto row = static_cast<int>(position - column.first_pivot); row < column.rows(); ++row) {
        panels_[column.at(row)] += lost_[(position - first) * lost_stride_ + column.offset(row)];
      }
    }
  }

  /// Row by row: each is divided by the triangle above it.
  template <class Count>
  [[gnu::flatten]] void factor(const SmallPanel& panel, Count pivots) {
    // The triangle times S, where the compiler knows that no store to a row changes it.
    std::array<std::array<double, kMaxSmallPivots>, kMaxSmallPivots> triangle;
    std::array<double, kMaxSmallPivots> solved;
    const auto divide = [&](double* row, int count) {
      each_pivot(pivots, count, [&](int c) {
        double sum = row[c];
        each_pivot(pivots, c, [&](int k) { sum -= solved[k] * triangle[c][k]; });
        row[c] = solved[c] = scaled(sum, triangle[c][c]);
      });
    };
    each_pivot(pivots, pivots, [&](int i) {
      double* row = panels_ + panel.pivot_row(i);
      divide(row, i);
      double pivot = row[i];
      each_pivot(pivots, i, [&](int k) {
        triangle[i][k] = with_sign(solved[k], panel.first_pivot + k);
        pivot -= solved[k] * triangle[i][k];
      });
      row[i] = quick_reciprocal_root(with_sign(pivot, panel.first_pivot + i));
      triangle[i][i] = with_sign(row[i], panel.first_pivot + i);
    });
    double* border = panels_ + panel.border_row(0);
    for (int k = 0; k < panel.border; ++k) {
      divide(border + index_t{k} * pivots, pivots);
    }
  }

  double with_sign(double value, index_t position) const {
    return signs_ == nullptr ? value : value * signs_[position];
  }

  /// In the target's columns, of the source's rows from `first` on.
  void find_offsets(const SmallPanel& source, int first, const Column& target) {
    if (std::ssize(offsets_) < source.border) {
      offsets_.resize(source.border);
    }
    int next = 0;
    for (int k = first; k < source.border; ++k) {
      const std::int32_t position = source.border_rows[k];
      int row = position - target.first_pivot;
      if (row >= target.pivots) {
        // Mostly it is the next, or soon after.
        const int near = std::min(next + 4, target.border - 1);
        if (target.border_rows[near] < position) {
          next = static_cast<int>(lower_bound(target.border_rows, near, target.border, position));
        }
        while (target.border_rows[next] < position) {
          ++next;
        }
        row = target.pivots + next;
      }
      offsets_[k] = target.offset(row);
    }
  }

  /// From the source's row `first`, which is the target's, for all its rows before `stop`.
  /// Returns the row after those.
  template <bool kIsCareful, class Count>
  int subtract_products(const SmallPanel& source, Count pivots, int first, const Column& target,
                        index_t stop) {
    const double* rows = panels_ + source.border_row(0);
    int j = first;
    for (; j < source.border && source.border_rows[j] < stop; ++j) {
      std::array<double, kMaxSmallPivots> weights;
      each_pivot(pivots, pivots, [&](int c) {
        weights[c] = with_sign(rows[index_t{j} * pivots + c], source.first_pivot + c);
      });
      const std::int32_t position = source.border_rows[j];
      double* column =
          panels_ + (target.is_small ? target.base + position - source.border_rows[first]
                                     : sweep_.map.column(position).base);
      for (int k = j; k < source.border; ++k) {
        const double* row = rows + index_t{k} * pivots;
        double sum = row[0] * weights[0];
        for (int c = 1; c < pivots; ++c) {
          sum += row[c] * weights[c];
        }
        if constexpr (kIsCareful) {
          add_carefully(column[offsets_[k]],
                        lost_[(position - first_lost_) * lost_stride_ + offsets_[k]], -sum);
        } else {
          column[offsets_[k]] -= sum;
        }
      }
    }
    return j;
  }

  const SmallSweep& sweep_;
  double* panels_;
  const double* signs_;
  std::vector<index_t> offsets_;

  /// What rounding has taken from the entries of a few columns that have many uses.
  std::vector<double> lost_;
  index_t first_lost_ = 0;
  index_t lost_stride_ = 0;
};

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
      Row total = load(position);
      Row lost{};
      for (std::uint32_t first = starts[position]; first < starts[position + 1];
           first += kUsesPerSum) {
        const Row sum =
            sum_uses(first, std::min(first + kUsesPerSum, starts[position + 1]), starts[end]);
        each<kWidth>([&](int i) { add_carefully(total[i], lost[i], sum[i]); });
      }
      subtract(total, -1, lost);
      store(position, total, 1);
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
    for (int c = 0; c < pivots; ++c) {
      sums[c] = load(panel.first_pivot + c);
    }
    const double* rows = panels_ + panel.border_row(0);
    for (int k = 0; k < panel.border; ++k) {
      const Row known = load(panel.border_rows[k]);
      for (int c = 0; c < pivots; ++c) {
        subtract(sums[c], rows[index_t{k} * pivots + c], known);
      }
    }
    for (int i = pivots - 1; i >= 0; --i) {
      const double* row = panels_ + panel.pivot_row(i);
      const Row solved = store(panel.first_pivot + i, sums[i], row[i]);
      for (int c = 0; c < i; ++c) {
        subtract(sums[c], row[c], solved);
      }
    }
  }

 private:
  using Row = std::array<double, kWidth>;

  static void subtract(Row& sum, double weight, const Row& row) {
    each<kWidth>([&](int i) { sum[i] -= weight * row[i]; });
  }

  Row sum_uses(std::uint32_t first, std::uint32_t last, std::uint32_t end) const {
    Row sum{};
    for (std::uint32_t i = first; i < last; ++i) {
      prefetch(x_ + prefetch_uses(sweep_, panels_, i, end).first_pivot * columns_);
      const SmallPanel source = sweep_.map.small(sweep_.uses[i].node);
      const double* row = panels_ + source.border_row(static_cast<int>(sweep_.uses[i].row));
      for (int c = 0; c < source.pivots; ++c) {
        subtract(sum, row[c], load(source.first_pivot + c));
      }
    }
    return sum;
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

/// The supernodes of one task and their positions. In the fronts' level it has only positions.
struct Stretch {
  index_t first_node;
  index_t end_node;
  index_t begin;
  index_t end;
};

/// Calls `body(member, stretch)` on all cores for the tasks of a level.
template <class Body>
void each_task(const CpuBackend& cpu, const SmallPart& part, const SmallLevel& level,
               index_t members, const Body& body) {
  constexpr index_t kUsesPerTask = 1 << 14;
  const bool has_panels = &level != &part.levels.back();
  const auto starts = std::ranges::lower_bound(part.task_starts, level.nodes.first);
  const index_t count =
      has_panels
          ? std::ranges::lower_bound(part.task_starts, level.nodes.first + level.nodes.count) -
                starts
          : std::min(ceil_div(level.uses, kUsesPerTask), level.positions.count);
  const auto stretch_of = [&](index_t i) -> Stretch {
    if (has_panels) {
      const SmallNode* nodes = part.nodes.data();
      return {starts[i], starts[i + 1], nodes[starts[i]].first_pivot,
              nodes[starts[i + 1]].first_pivot};
    }
    const auto [first, all] = level.positions;
    return {0, 0, first + all * i / count, first + all * (i + 1) / count};
  };
  const index_t grain =
      kUsesPerTask / (1 + level.uses + level.border_rows + 4 * level.positions.count);
  cpu.parallel_for(members * count, grain, [&](index_t first, index_t last) {
    for (index_t task = first; task < last; ++task) {
      body(task / count, stretch_of(task % count));
    }
  });
}

template <int kWidth>
void solve_stretch(const SmallSubstitution& step, index_t member, int first_column,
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

void run(const CpuBackend& cpu, const SmallPart& part, const SmallElimination& step) {
  for (const SmallLevel& level : part.levels) {
    each_task(cpu, part, level, step.sweep.members, [&](index_t member, const Stretch& stretch) {
      Eliminator eliminator(step, member);
      eliminator.subtract_uses(stretch.begin, stretch.end);
      for (index_t node = stretch.first_node; node < stretch.end_node; ++node) {
        const SmallPanel panel = step.sweep.map.small(node);
        prefetch_panel(step.panels.of(member), panel, kStreamAhead);
        with_pivots(panel.pivots,
                    [&](auto pivots) { eliminator.eliminate(panel, pivots, stretch.end); });
      }
    });
  }
}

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
