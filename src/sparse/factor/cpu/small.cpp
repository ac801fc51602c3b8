// Small supernodes on the host. Their panels are too narrow for vectors, so loops are unrolled for
// the usual numbers of pivots instead.

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "sparse/factor/small_sweep.hpp"

namespace zono::sparse {
namespace {

/// Uses point anywhere in memory, so their supernodes are asked for early, and then their rows.
constexpr std::uint32_t kAhead = 8;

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

ZONO_INLINE void prefetch_uses(const SmallSweep& sweep, const double* panels, std::uint32_t index,
                               std::uint32_t end) {
  if (index + 2 * kAhead < end) {
    prefetch(sweep.map.nodes + sweep.uses[index + 2 * kAhead].node);
    const Use use = sweep.uses[index + kAhead];
    const SmallPanel panel = sweep.map.small(use.node);
    prefetch(panels + panel.border_row(static_cast<int>(use.row)));
    prefetch(panel.border_rows + use.row);
  }
}

/// Calls `body(member, begin, end)` on all cores for ranges of `items` that share the `work`.
template <class Body>
void in_ranges(const CpuBackend& cpu, index_t members, const SmallLevel::Range& items, index_t work,
               const Body& body) {
  constexpr index_t kWorkPerTask = 1 << 13;
  const index_t parts = std::min(1 + work / kWorkPerTask, items.count);
  const index_t grain = kWorkPerTask / (work + 1);
  cpu.parallel_for(members * parts, grain, [&](index_t first, index_t last) {
    for (index_t task = first; task < last; ++task) {
      const index_t part = task % parts;
      body(task / parts, items.first + items.count * part / parts,
           items.first + items.count * (part + 1) / parts);
    }
  });
}

/// One member's panels, and the scratch of one task.
class Eliminator {
 public:
  Eliminator(const SmallElimination& step, index_t member)
      : sweep_(step.sweep),
        panels_(step.panels.of(member)),
        signs_(step.signs.of(member)),
        last_use_(sweep_.use_starts[sweep_.level.positions.first + sweep_.level.positions.count]) {}

  /// A source gives to all its columns among these at once, so its rows are looked up only once.
  void subtract_uses(index_t begin, index_t end) {
    for (index_t position = begin; position < end; ++position) {
      if (sweep_.use_starts[position] == sweep_.use_starts[position + 1]) {
        continue;
      }
      const Column target = sweep_.map.column(position);
      const index_t first = std::max<index_t>(begin, target.first_pivot);
      const index_t stop = std::min<index_t>(end, target.first_pivot + target.pivots);
      for (std::uint32_t i = sweep_.use_starts[position]; i < sweep_.use_starts[position + 1];
           ++i) {
        prefetch_uses(sweep_, panels_, i, last_use_);
        const SmallPanel source = sweep_.map.small(sweep_.uses[i].node);
        const auto row = static_cast<int>(sweep_.uses[i].row);
        if (row == 0 || source.border_rows[row - 1] < first) {
          find_offsets(source, row, target);
          with_pivots(source.pivots,
                      [&](auto pivots) { subtract_products(source, pivots, row, target, stop); });
        }
      }
    }
  }

  /// Row by row: each is divided by the triangle above it.
  template <class Count>
  void factor(const SmallPanel& panel, Count pivots) {
    // The triangle times S, where the compiler knows that no store to a row changes it.
    std::array<std::array<double, kMaxSmallPivots>, kMaxSmallPivots> triangle;
    const auto divide = [&](double* row, int count) {
      std::array<double, kMaxSmallPivots> solved;
      for (int c = 0; c < count; ++c) {
        double sum = row[c];
        for (int k = 0; k < c; ++k) {
          sum -= solved[k] * triangle[c][k];
        }
        row[c] = solved[c] = scaled(sum, triangle[c][c]);
      }
    };
    double* row = panels_ + panel.start;
    for (int i = 0; i < pivots; row += ++i) {
      divide(row, i);
      double pivot = row[i];
      for (int k = 0; k < i; ++k) {
        triangle[i][k] = row[k] * sign(panel.first_pivot + k);
        pivot -= row[k] * triangle[i][k];
      }
      row[i] = reciprocal_root(pivot * sign(panel.first_pivot + i));
      triangle[i][i] = row[i] * sign(panel.first_pivot + i);
    }
    for (int k = 0; k < panel.border; ++k) {
      divide(row + index_t{k} * pivots, pivots);
    }
  }

 private:
  double sign(index_t position) const { return signs_ == nullptr ? 1 : signs_[position]; }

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
  template <class Count>
  void subtract_products(const SmallPanel& source, Count pivots, int first, const Column& target,
                         index_t stop) {
    const double* rows = panels_ + source.border_row(0);
    for (int j = first; j < source.border && source.border_rows[j] < stop; ++j) {
      std::array<double, kMaxSmallPivots> weights;
      for (int c = 0; c < pivots; ++c) {
        weights[c] = rows[index_t{j} * pivots + c] * sign(source.first_pivot + c);
      }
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
        column[offsets_[k]] -= sum;
      }
    }
  }

  const SmallSweep& sweep_;
  double* panels_;
  const double* signs_;
  std::uint32_t last_use_;
  std::vector<index_t> offsets_;
};

/// Solves for `kWidth` of the columns.
template <int kWidth>
class Solver {
 public:
  Solver(const SmallSubstitution& step, index_t member, int first_column)
      : sweep_(step.sweep),
        panels_(step.panels.of(member)),
        x_(step.x.of(member) + first_column),
        columns_(step.columns),
        last_use_(sweep_.use_starts[sweep_.level.positions.first + sweep_.level.positions.count]) {}

  void subtract_uses(index_t begin, index_t end) const {
    for (index_t position = begin; position < end; ++position) {
      Row sum = load(position);
      for (std::uint32_t i = sweep_.use_starts[position]; i < sweep_.use_starts[position + 1];
           ++i) {
        prefetch_uses(sweep_, panels_, i, last_use_);
        const SmallPanel source = sweep_.map.small(sweep_.uses[i].node);
        const double* row = panels_ + source.border_row(static_cast<int>(sweep_.uses[i].row));
        for (int c = 0; c < source.pivots; ++c) {
          subtract(sum, row[c], load(source.first_pivot + c));
        }
      }
      store(position, sum, 1);
    }
  }

  template <class Count>
  void forward(const SmallPanel& panel, Count pivots) const {
    const double* row = panels_ + panel.start;
    for (int i = 0; i < pivots; row += ++i) {
      Row sum = load(panel.first_pivot + i);
      for (int k = 0; k < i; ++k) {
        subtract(sum, row[k], load(panel.first_pivot + k));
      }
      store(panel.first_pivot + i, sum, row[i]);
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
  std::uint32_t last_use_;
};

/// A level's supernodes go in runs that stay in the cache between collecting and dividing.
template <class Collect, class Divide>
void each_run(const SmallSweep& sweep, index_t begin, index_t end, const Collect& collect,
              const Divide& divide) {
  constexpr index_t kRun = 32;
  if (!sweep.has_panels) {
    collect(begin, end);
    return;
  }
  for (index_t first = begin; first < end; first += kRun) {
    const index_t last = std::min(first + kRun, end);
    if (sweep.level.uses > 0) {
      collect(sweep.map.nodes[first].first_pivot, sweep.map.nodes[last].first_pivot);
    }
    for (index_t node = first; node < last; ++node) {
      const SmallPanel panel = sweep.map.small(node);
      with_pivots(panel.pivots, [&](auto pivots) { divide(panel, pivots); });
    }
  }
}

template <int kWidth>
void solve_range(const SmallSubstitution& step, index_t member, int first_column, index_t begin,
                 index_t end) {
  const Solver<kWidth> solver(step, member, first_column);
  if (step.is_forward) {
    each_run(
        step.sweep, begin, end, [&](index_t from, index_t to) { solver.subtract_uses(from, to); },
        [&](const SmallPanel& panel, auto pivots) { solver.forward(panel, pivots); });
  } else {
    each_run(
        step.sweep, begin, end, [](index_t, index_t) {},
        [&](const SmallPanel& panel, auto pivots) { solver.backward(panel, pivots); });
  }
}

template <class Body>
void in_ranges(const CpuBackend& cpu, const SmallSweep& sweep, const Body& body) {
  const SmallLevel& level = sweep.level;
  const index_t work =
      level.uses + level.positions.count + (sweep.has_panels ? level.border_rows : 0);
  in_ranges(cpu, sweep.members, sweep.has_panels ? level.nodes : level.positions, work, body);
}

}  // namespace

void run(const CpuBackend& cpu, const SmallElimination& step) {
  in_ranges(cpu, step.sweep, [&](index_t member, index_t begin, index_t end) {
    Eliminator eliminator(step, member);
    each_run(
        step.sweep, begin, end,
        [&](index_t from, index_t to) { eliminator.subtract_uses(from, to); },
        [&](const SmallPanel& panel, auto pivots) { eliminator.factor(panel, pivots); });
  });
}

void run(const CpuBackend& cpu, const SmallSubstitution& step) {
  constexpr int kWide = 4;
  in_ranges(cpu, step.sweep, [&](index_t member, index_t begin, index_t end) {
    int column = 0;
    for (; column + kWide <= step.columns; column += kWide) {
      solve_range<kWide>(step, member, column, begin, end);
    }
    for (; column < step.columns; ++column) {
      solve_range<1>(step, member, column, begin, end);
    }
  });
}

}  // namespace zono::sparse
