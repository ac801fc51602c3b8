// Assembles and eliminates fronts on the host, a tile at a time.

#include <algorithm>
#include <array>
#include <cmath>

#include "sparse/factor/cpu/tasks.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/factor/cpu/eliminate.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::sparse::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, 8>;

/// Products are taken in strips of two vectors by four columns. Rows are padded for any vector.
constexpr int kStripColumns = 4;
constexpr int kRowPadding = 16;

/// A tile, stored by columns, padded with zeros.
struct Block {
  alignas(64) std::array<double, std::size_t{kTile} * kTile> entries;

  double* column(int c) { return entries.data() + c * kTile; }
  const double* column(int c) const { return entries.data() + c * kTile; }
};

/// Copies the first `rows` of a column, and pads it.
HWY_INLINE void load_column(const double* from, int rows, double* to) {
  const hn::CappedTag<double, kAlignment> tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  int row = 0;
  for (; row < round_up(rows, kAlignment); row += lanes) {
    hn::Store(hn::LoadU(tag, from + row), tag, to + row);
  }
  for (; row < round_up(rows, kRowPadding); row += lanes) {
    hn::Store(hn::Zero(tag), tag, to + row);
  }
}

void load(const Front& front, const double* panels, Span rows, Span columns, Block& block) {
  for (int c = 0; c < columns.count; ++c) {
    load_column(panels + front.at(rows.in_panel, columns.first + c), rows.count, block.column(c));
  }
}

void clear(Block& block, int rows, int first_column, int columns) {
  for (int c = first_column; c < round_up(columns, kStripColumns); ++c) {
    std::fill_n(block.column(c), round_up(rows, kRowPadding), 0.0);
  }
}

/// Adds the part of a child's update that falls into the tile.
void add_update(const Front& child, const double* updates, const std::int32_t* sources, Span rows,
                Span columns, Block& block) {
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
    const double* from = updates + child.update + source * child.update_stride() + first;
    double* to = block.column(c);
    for (int i = std::max(source - first, 0); i < count; ++i) {
      to[targets[i]] += from[i];
    }
  }
}

/// In the strip of columns from `c`: result -= a b^T, over the first `depth` columns of both.
HWY_INLINE void subtract_strip(const Block& a, const Block& b, int depth, int first_row, int rows,
                               int c, Block& result) {
  const Tag tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  for (int r = first_row / (2 * lanes) * (2 * lanes); r < rows; r += 2 * lanes) {
    auto upper0 = hn::Zero(tag);
    auto upper1 = upper0;
    auto upper2 = upper0;
    auto upper3 = upper0;
    auto lower0 = upper0;
    auto lower1 = upper0;
    auto lower2 = upper0;
    auto lower3 = upper0;
    for (int k = 0; k < depth; ++k) {
      const auto upper = hn::Load(tag, a.column(k) + r);
      const auto lower = hn::Load(tag, a.column(k) + r + lanes);
      const double* factors = b.column(k) + c;
      upper0 = hn::MulAdd(upper, hn::Set(tag, factors[0]), upper0);
      lower0 = hn::MulAdd(lower, hn::Set(tag, factors[0]), lower0);
      upper1 = hn::MulAdd(upper, hn::Set(tag, factors[1]), upper1);
      lower1 = hn::MulAdd(lower, hn::Set(tag, factors[1]), lower1);
      upper2 = hn::MulAdd(upper, hn::Set(tag, factors[2]), upper2);
      lower2 = hn::MulAdd(lower, hn::Set(tag, factors[2]), lower2);
      upper3 = hn::MulAdd(upper, hn::Set(tag, factors[3]), upper3);
      lower3 = hn::MulAdd(lower, hn::Set(tag, factors[3]), lower3);
    }
    const auto subtract = [&](double* to, auto upper, auto lower) HWY_ATTR {
      hn::Store(hn::Sub(hn::Load(tag, to), upper), tag, to);
      hn::Store(hn::Sub(hn::Load(tag, to + lanes), lower), tag, to + lanes);
    };
    subtract(result.column(c) + r, upper0, lower0);
    subtract(result.column(c + 1) + r, upper1, lower1);
    subtract(result.column(c + 2) + r, upper2, lower2);
    subtract(result.column(c + 3) + r, upper3, lower3);
  }
}

/// Subtracts from column `c` the earlier ones of its strip, weighted by row `c` of `triangle`.
HWY_INLINE void subtract_in_strip(const Block& triangle, int c, int first_row, int rows,
                                  Block& block) {
  const Tag tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  for (int k = c / kStripColumns * kStripColumns; k < c; ++k) {
    const auto weight = hn::Set(tag, triangle.column(k)[c]);
    for (int r = first_row / lanes * lanes; r < rows; r += lanes) {
      double* to = block.column(c) + r;
      hn::Store(hn::NegMulAdd(hn::Load(tag, block.column(k) + r), weight, hn::Load(tag, to)), tag,
                to);
    }
  }
}

/// A failed pivot has the reciprocal 0, and leaves zeros even in place of infinities.
HWY_INLINE void scale(double* column, int first_row, int rows, double reciprocal) {
  const Tag tag;
  const auto lanes = static_cast<int>(hn::Lanes(tag));
  for (int r = first_row / lanes * lanes; r < rows; r += lanes) {
    const auto scaled = hn::Mul(hn::Load(tag, column + r), hn::Set(tag, reciprocal));
    hn::Store(reciprocal == 0 ? hn::Zero(tag) : scaled, tag, column + r);
  }
}

void factor_diagonal(Block& block, int size, const double* floors) {
  for (int c = 0; c < size; ++c) {
    if (c % kStripColumns == 0) {
      subtract_strip(block, block, c, c, size, c, block);
    }
    subtract_in_strip(block, c, c, size, block);
    double* column = block.column(c);
    const double reciprocal = column[c] > floors[c] ? 1 / std::sqrt(column[c]) : 0;
    scale(column, c, size, reciprocal);
    std::fill_n(column, c, 0.0);
    column[c] = reciprocal;
  }
}

/// Divides by the transpose of a factored diagonal tile.
void divide(Block& block, int rows, int columns, const Block& triangle) {
  for (int c = 0; c < columns; ++c) {
    if (c % kStripColumns == 0) {
      subtract_strip(block, triangle, c, 0, rows, c, block);
    }
    subtract_in_strip(triangle, c, 0, rows, block);
    scale(block.column(c), 0, rows, triangle.column(c)[c]);
  }
}

void store(const Block& block, int rows, int columns, double* to, index_t stride) {
  const hn::CappedTag<double, kAlignment> tag;
  for (int c = 0; c < columns; ++c) {
    for (int r = 0; r < rows; r += static_cast<int>(hn::Lanes(tag))) {
      hn::StoreU(hn::Load(tag, block.column(c) + r), tag, to + c * stride + r);
    }
  }
}

void eliminate_tile(const Elimination& step, const Front& front, int i, int j) {
  const Span rows = front.span(i);
  const Span columns = front.span(j);
  const bool is_in_panel = j < front.pivot_tiles();
  const HostCounter of_rows(front, step.counters, front.counters + i);
  const HostCounter of_columns(front, step.counters, front.counters + j);
  Block tile;
  Block left;
  Block right;

  if (is_in_panel) {
    load(front, step.panels, rows, columns, tile);
  }
  clear(tile, rows.count, is_in_panel ? columns.count : 0, columns.count);
  for (const int side : {0, 1}) {
    if (front.node.has_part(side)) {
      add_update(step.sweep.fronts[front.child(side)], step.child_updates, front.sources_of(side),
                 rows, columns, tile);
    }
  }

  for (int k = 0; k < std::min(j, front.pivot_tiles()); ++k) {
    of_rows.await(k + 1);
    of_columns.await(k + 1);
    load(front, step.panels, rows, front.span(k), left);
    if (i != j) {
      load(front, step.panels, columns, front.span(k), right);
    }
    for (int c = 0; c < columns.count; c += kStripColumns) {
      subtract_strip(left, i == j ? left : right, front.span(k).count, i == j ? c : 0, rows.count,
                     c, tile);
    }
  }

  if (!is_in_panel) {
    const index_t stride = front.update_stride();
    const index_t corner = (columns.first - front.pivots()) * stride + rows.first - front.pivots();
    store(tile, rows.count, columns.count, step.updates + front.update + corner, stride);
    return;
  }
  if (i == j) {
    factor_diagonal(tile, rows.count, step.floors + front.position(rows.first));
  } else {
    of_columns.await(j + 1);
    load(front, step.panels, columns, columns, right);
    divide(tile, rows.count, columns.count, right);
  }
  store(tile, rows.count, columns.count, step.panels + front.at(rows.in_panel, columns.first),
        front.stride());
  of_rows.publish(j + 1);
}

void eliminate(const Elimination& step, index_t task) {
  const Sweep& sweep = step.sweep;
  if (task < sweep.tile_count) {
    const Task tile = sweep.tiles[task];
    eliminate_tile(step, sweep.fronts[tile.front], tile.row, tile.column);
    return;
  }
  const Front& front = sweep.fronts[sweep.first_front + task - sweep.tile_count];
  for (int j = 0; j < front.tiles() && !front.is_split(); ++j) {
    for (int i = j; i < front.tiles(); ++i) {
      eliminate_tile(step, front, i, j);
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
  run_in_order(cpu, step.sweep, begin, end,
               [&](index_t task) { HWY_DYNAMIC_DISPATCH(eliminate)(step, task); });
}

}  // namespace zono::sparse
#endif
