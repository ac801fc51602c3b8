// Assembles and eliminates fronts on the host, a tile at a time.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/math/integers.hpp"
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

constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag()));

/// Products are taken in patches of a few vectors by four columns, whose sums fill the registers.
constexpr int kPatchColumns = 4;
constexpr int kPatchVectors = kLanes == 8 ? 4 : 3;

/// A tile, stored by columns, padded with zeros to whole vectors.
struct Block {
  /// With a power of two, a row would fall into a few of the cache's sets.
  static constexpr int kStride = kTile + 8;

  alignas(64) std::array<double, std::size_t{kStride} * kTile> entries;

  double* column(int c) { return entries.data() + c * kStride; }
  const double* column(int c) const { return entries.data() + c * kStride; }
};

/// Copies the first `rows` of a column, and pads it.
HWY_INLINE void load_column(const double* from, int rows, double* to) {
  const Tag tag;
  const hn::CappedTag<double, kAlignment> short_tag;
  const int stored = round_up(rows, kAlignment);
  int row = 0;
  for (; row + kLanes <= stored; row += kLanes) {
    hn::Store(hn::LoadU(tag, from + row), tag, to + row);
  }
  if (row < stored) {
    hn::Store(hn::Zero(tag), tag, to + row);
    hn::Store(hn::LoadU(short_tag, from + row), short_tag, to + row);
  }
}

void load(const Front& front, const double* panels, Span rows, Span columns, Block& block) {
  for (int c = 0; c < columns.count; ++c) {
    const double* column = panels + front.at(rows.in_panel, columns.first + c);
    prefetch_later_column(column, front.stride(), rows.count);
    load_column(column, rows.count, block.column(c));
  }
}

void clear(Block& block, int rows, int first_column, int columns) {
  for (int c = first_column; c < round_up(columns, kPatchColumns); ++c) {
    std::fill_n(block.column(c), round_up(rows, kLanes), 0.0);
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
    prefetch_later_column(from, child.update_stride(), count);
    double* to = block.column(c);
    for (int i = std::max(source - first, 0); i < count; ++i) {
      to[targets[i]] += from[i];
    }
  }
}

/// result -= a b^T, over the first `depth` columns of both.
struct Product {
  const Block& a;
  const Block& b;
  int depth;
  Block& result;

  template <int kVectors>
  HWY_INLINE void subtract_patch(int row, int c) const {
    const Tag tag;
    std::array<std::array<hn::Vec<Tag>, kVectors>, kPatchColumns> sums{};
    for (int j = 0; j < kPatchColumns; ++j) {
      for (int i = 0; i < kVectors; ++i) {
        sums[j][i] = hn::Load(tag, result.column(c + j) + row + i * kLanes);
      }
    }
    for (int k = 0; k < depth; ++k) {
      for (int j = 0; j < kPatchColumns; ++j) {
        const auto factor = hn::Set(tag, b.column(k)[c + j]);
        for (int i = 0; i < kVectors; ++i) {
          const auto entries = hn::Load(tag, a.column(k) + row + i * kLanes);
          sums[j][i] = hn::NegMulAdd(entries, factor, sums[j][i]);
        }
      }
    }
    for (int j = 0; j < kPatchColumns; ++j) {
      for (int i = 0; i < kVectors; ++i) {
        hn::Store(sums[j][i], tag, result.column(c + j) + row + i * kLanes);
      }
    }
  }

  /// In a band of so many vectors, which stays in the nearest cache while the columns pass.
  template <int kVectors = kPatchVectors>
  HWY_INLINE void subtract_band(int row, int vectors, int first_column, int end_column) const {
    if (vectors == kVectors) {
      for (int c = first_column; c < end_column; c += kPatchColumns) {
        subtract_patch<kVectors>(row, c);
      }
    } else if constexpr (kVectors > 1) {
      subtract_band<kVectors - 1>(row, vectors, first_column, end_column);
    }
  }

  /// If `a` is `b`, most of what lies above the diagonal is left out.
  HWY_NOINLINE void subtract(int rows, int first_column, int end_column) const {
    const bool is_symmetric = &a == &b;
    int row = is_symmetric ? first_column / kLanes * kLanes : 0;
    while (row < rows) {
      // The bands are of even height, since a thin one waits for its own sums.
      const int left = ceil_div(rows - row, kLanes);
      const int vectors = ceil_div(left, ceil_div(left, kPatchVectors));
      const int end = row + vectors * kLanes;
      subtract_band(row, vectors, first_column,
                    is_symmetric ? std::min(end, end_column) : end_column);
      row = end;
    }
  }
};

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

void factor_diagonal(Block& block, int size) {
  for (int c = 0; c < size; ++c) {
    if (c % kPatchColumns == 0) {
      Product{block, block, c, block}.subtract(size, c, c + 1);
    }
    subtract_in_patch(block, c, c, size, block);
    double* column = block.column(c);
    const double reciprocal = column[c] > 0 ? 1 / std::sqrt(column[c]) : 0;
    scale(column, c, size, reciprocal);
    std::fill_n(column, c, 0.0);
    column[c] = reciprocal;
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

void store(const Block& block, int rows, int columns, double* to, index_t stride) {
  const hn::CappedTag<double, kAlignment> tag;
  for (int c = 0; c < columns; ++c) {
    prefetch_later_column(to + c * stride, stride, rows);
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
    const Product product{left, i == j ? left : right, front.span(k).count, tile};
    product.subtract(rows.count, 0, columns.count);
  }

  if (!is_in_panel) {
    const index_t stride = front.update_stride();
    const index_t corner = (columns.first - front.pivots()) * stride + rows.first - front.pivots();
    store(tile, rows.count, columns.count, step.updates + front.update + corner, stride);
    return;
  }
  if (i == j) {
    factor_diagonal(tile, rows.count);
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
