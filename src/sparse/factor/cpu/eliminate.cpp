// Assembles and eliminates fronts on the host, a tile at a time.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/math/integers.hpp"
#include "sparse/factor/cpu/tasks.hpp"
#include "sparse/factor/small_sweep.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/factor/cpu/eliminate.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::sparse::HWY_NAMESPACE {
namespace {

#include "sparse/factor/cpu/block_inl.hpp"

void load(const Trapezoid& panel, const double* panels, Span rows, Span columns, Block& block) {
  load(panels + panel.at(rows.in_panel, columns.first), panel.stride(columns.first), rows.count,
       columns.count, block);
}

void multiply_columns(Block& block, int rows, int columns, const double* signs) {
  const Tag tag;
  for (int c = 0; c < columns; ++c) {
    for (int r = 0; r < rows && signs[c] < 0; r += kLanes) {
      hn::Store(hn::Neg(hn::Load(tag, block.column(c) + r)), tag, block.column(c) + r);
    }
  }
}

/// Adds the part of a child's update that falls into the tile.
void add_update(const Trapezoid& child, const double* updates, const std::int32_t* sources,
                Span rows, Span columns, Block& block) {
  std::array<int, kTile> targets;
  int count = 0;
  for (int r = 0; r < rows.count; ++r) {
    targets[count] = r;
    count += sources[rows.first + r] >= 0 ? 1 : 0;
  }
  if (count == 0) {
    return;
  }
  // Both fronts list their rows in the same order, so the tile's come one after another.
  const int first = sources[rows.first + targets[0]];
  for (int c = 0; c < columns.count; ++c) {
    const int source = sources[columns.first + c];
    if (source < 0) {
      continue;
    }
    const double* from = updates + child.at(first, source);
    prefetch_later_column(from, child.stride(source), count);
    double* to = block.column(c);
    for (int i = std::max(source - first, 0); i < count; ++i) {
      to[targets[i]] += from[i];
    }
  }
}

/// Subtracts from column `c` the earlier ones of its patch, weighted by row `c` of `triangle`.
HWY_INLINE void subtract_in_patch(const Block& triangle, int c, int first_row, int rows,
                                  Block& block) {
  const Tag tag;
  for (int k = c / kPatchColumns * kPatchColumns; k < c; ++k) {
    const auto weight = hn::Set(tag, triangle.column(k)[c]);
    for (int r = first_row / kLanes * kLanes; r < rows; r += kLanes) {
      double* to = block.column(c) + r;
      hn::Store(hn::NegMulAdd(hn::Load(tag, block.column(k) + r), weight, hn::Load(tag, to)), tag,
                to);
    }
  }
}

/// A failed pivot has the reciprocal 0, and leaves zeros even in place of infinities.
HWY_INLINE void scale(double* column, int first_row, int rows, double reciprocal) {
  const Tag tag;
  for (int r = first_row / kLanes * kLanes; r < rows; r += kLanes) {
    const auto scaled = hn::Mul(hn::Load(tag, column + r), hn::Set(tag, reciprocal));
    hn::Store(reciprocal == 0 ? hn::Zero(tag) : scaled, tag, column + r);
  }
}

/// With signs, `spare` gets L S.
void factor_diagonal(Block& block, int size, const double* signs, Block& spare) {
  const Block& triangle = signs == nullptr ? block : spare;
  for (int c = 0; c < size; ++c) {
    if (c % kPatchColumns == 0) {
      Product{block, triangle, c, block, true}.subtract(size, c, c + 1);
    }
    subtract_in_patch(triangle, c, c, size, block);
    double* column = block.column(c);
    const double sign = signs == nullptr ? 1 : signs[c];
    const double reciprocal = reciprocal_root(sign * column[c]);
    scale(column, c, size, sign * reciprocal);
    std::fill_n(column, c, 0.0);
    column[c] = reciprocal;
    if (signs != nullptr) {
      std::transform(column, column + round_up(size, kLanes), spare.column(c),
                     [=](double entry) { return sign * entry; });
    }
  }
}

/// Divides by the transpose of a factored diagonal tile.
void divide(Block& block, int rows, int columns, const Block& triangle) {
  for (int c = 0; c < columns; ++c) {
    if (c % kPatchColumns == 0) {
      Product{block, triangle, c, block}.subtract(rows, c, c + 1);
    }
    subtract_in_patch(triangle, c, 0, rows, block);
    scale(block.column(c), 0, rows, triangle.column(c)[c]);
  }
}

/// One member's work on one front.
class FrontTask {
 public:
  FrontTask(const Elimination& step, const Front& front, index_t member)
      : step_(step),
        front_(front),
        member_(member),
        panels_(step.panels.of(member)),
        signs_(step.signs.data == nullptr ? nullptr : step.signs.of(member) + front.first_pivot) {}

  void eliminate_tile(int i, int j) {
    const Span rows = front_.span(i);
    const Span columns = front_.span(j);
    const bool is_in_panel = j < front_.pivot_tiles();
    assemble(rows, columns, is_in_panel);
    for (int k = 0; k < std::min(j, front_.pivot_tiles()); ++k) {
      counter(i).await(k + 1);
      counter(j).await(k + 1);
      const bool is_square = i == j && signs_ == nullptr;
      load(front_.panel(), panels_, rows, front_.span(k), left_);
      if (!is_square) {
        load_right(columns, front_.span(k));
      }
      const Product product{left_, is_square ? left_ : right_, front_.span(k).count, tile_, i == j};
      product.subtract(rows.count, 0, columns.count);
    }

    if (!is_in_panel) {
      const int column = columns.first - front_.pivots;
      store(tile_, rows.count, columns.count,
            step_.updates.of(member_) + front_.update().at(rows.first - front_.pivots, column),
            front_.update().stride(column));
      return;
    }
    if (i == j) {
      factor_diagonal(tile_, rows.count, signs_ == nullptr ? nullptr : signs_ + columns.first,
                      right_);
    } else {
      counter(j).await(j + 1);
      load_right(columns, columns);
      divide(tile_, rows.count, columns.count, right_);
    }
    store(tile_, rows.count, columns.count,
          panels_ + front_.panel().at(rows.in_panel, columns.first),
          front_.panel().stride(columns.first));
    counter(i).publish(j + 1);
  }

 private:
  HostCounter counter(int row) const {
    return {front_, step_.sweep.counters.of(member_), front_.counters + row};
  }

  void assemble(Span rows, Span columns, bool is_in_panel) {
    if (is_in_panel) {
      load(front_.panel(), panels_, rows, columns, tile_);
    }
    clear(tile_, rows.count, is_in_panel ? columns.count : 0, columns.count);
    for (int child = 0; child < front_.children; ++child) {
      add_update(step_.sweep.fronts[front_.first_child + child].update(),
                 step_.child_updates.of(member_), front_.sources_of(child), rows, columns, tile_);
    }
  }

  /// A tile of L S.
  void load_right(Span rows, Span columns) {
    load(front_.panel(), panels_, rows, columns, right_);
    if (signs_ != nullptr) {
      multiply_columns(right_, rows.count, columns.count, signs_ + columns.first);
    }
  }

  const Elimination& step_;
  const Front& front_;
  index_t member_;
  double* panels_;
  const double* signs_;
  Block tile_;
  Block left_;
  Block right_;
};

void eliminate(const Elimination& step, index_t index, index_t member) {
  const Task task = step.sweep.task(index);
  const Front& front = step.sweep.fronts[task.front];
  FrontTask work(step, front, member);
  if (index < step.sweep.tile_count) {
    work.eliminate_tile(task.row, task.column);
  }
  for (int j = 0; j < front.tiles() && !front.is_split(); ++j) {
    for (int i = j; i < front.tiles(); ++i) {
      work.eliminate_tile(i, j);
    }
  }
}

}  // namespace
}  // namespace zono::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::sparse {

HWY_EXPORT(eliminate);

void run(const CpuBackend& cpu, const Elimination& step, index_t begin, index_t end) {
  run_in_order(cpu, step.sweep, begin, end, step.sweep.members, [&](index_t task, index_t member) {
    HWY_DYNAMIC_DISPATCH(eliminate)(step, task, member);
  });
}

}  // namespace zono::sparse
#endif
