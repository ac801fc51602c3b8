// Eliminates small supernodes on the host.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "sparse/factor/cpu/small.hpp"

namespace zono::sparse {
namespace {

/// Each pivot waits for the one before, so the root and the quotient are taken side by side. With
/// the 4, the quotient of a normal number is normal.
ZONO_INLINE double quick_reciprocal_root(double pivot) {
  using Limits = std::numeric_limits<double>;
  const bool is_normal = pivot > Limits::min() && pivot <= Limits::max();
  return is_normal ? std::sqrt(pivot) / 4 * (4 / pivot) : reciprocal_root(pivot);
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

}  // namespace zono::sparse
