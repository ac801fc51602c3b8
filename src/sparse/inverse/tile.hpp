#pragma once

// Takahashi's recurrence (Takahashi, Fagan and Chen 1973) for the tiles of a front. Z = A^-1 has
// Z L = L^-T, which is upper triangular. So with X the inverse of the diagonal tile L_jj,
//
//     Z_ij = (delta_ij X^T - sum over k > j of Z_ik L_kj) X     for i >= j.
//
// Z between border rows comes from the parent. A counter tells how many tiles of its row are
// final, from the right.

#include <algorithm>

#include "sparse/factor/sweep.hpp"

namespace zono::sparse {

struct Inversion {
  Sweep sweep;
  PerMember<const double> panels;

  /// At first, each diagonal tile holds its X. In the end it holds both triangles of Z.
  PerMember<double> inverse;

  /// Z between each front's border rows, laid out as its update.
  PerMember<const double> borders;
};

void run(const CpuBackend& cpu, const Inversion& step, index_t begin, index_t end);
void run(const CudaBackend& gpu, const Inversion& step, index_t begin, index_t end);

/// A tile that is stored by columns, or its transpose. The sizes are those after transposing.
struct Operand {
  const double* data;
  index_t stride;
  int rows;
  int columns;
  bool is_transposed;

  ZONO_INLINE Operand transposed() const { return {data, stride, columns, rows, !is_transposed}; }
};

ZONO_INLINE Operand panel_tile(const Front& front, const double* panels, int i, int j) {
  const Span rows = front.span(i);
  const Span columns = front.span(j);
  return {panels + front.panel().at(rows.in_panel, columns.first),
          front.panel().stride(columns.first), rows.count, columns.count, false};
}

/// `sums` is the back end's tile. It can `start` from a transpose or from zeros, `subtract` a b^T,
/// `finish` by multiplying with b^T and storing that, and `await` and `publish` a row's counter.
template <class Accumulator>
ZONO_INLINE void invert_tile(Accumulator& sums, const Inversion& step, const Front& front,
                             index_t member, int i, int j) {
  const int last = front.pivot_tiles() - 1;
  double* const inverse = step.inverse.of(member);
  const auto inverse_tile = [&](int row, int column) {
    if (column <= last) {
      sums.await(row, std::min(row, last) - column + 1);
      return panel_tile(front, inverse, row, column);
    }
    const int first = front.span(column).first - front.pivots;
    const index_t corner = front.update().at(front.span(row).first - front.pivots, first);
    return Operand{step.borders.of(member) + corner, front.update().stride(first),
                   front.span(row).count, front.span(column).count, false};
  };
  const Operand own = panel_tile(front, inverse, i, j);
  const Operand x = panel_tile(front, inverse, j, j);
  sums.start(own.rows, own.columns, i == j ? &x : nullptr);
  for (int k = front.tiles() - 1; k > j; --k) {
    const Operand known = inverse_tile(std::max(i, k), std::min(i, k));
    sums.subtract(k > i ? known.transposed() : known,
                  panel_tile(front, step.panels.of(member), k, j).transposed());
  }
  sums.finish(x.transposed(), inverse + (own.data - inverse), own.stride);
  sums.publish(i, std::min(i, last) - j + 1);
}

/// One task: a tile of a split front, or all tiles of another.
template <class Accumulator>
ZONO_INLINE void invert_task(Accumulator& sums, const Inversion& step, const Front& front,
                             index_t member, index_t index) {
  const bool is_whole = index >= step.sweep.tile_count;
  if (is_whole && front.is_split()) {
    return;
  }
  const Task task = step.sweep.task(index);
  int i = is_whole ? front.tiles() - 1 : task.row;
  for (int j = is_whole ? front.pivot_tiles() - 1 : task.column; j >= 0;) {
    invert_tile(sums, step, front, member, i, j);
    if (!is_whole) {
      return;
    }
    const bool ends_column = i == j;
    i = ends_column ? front.tiles() - 1 : i - 1;
    j -= ends_column ? 1 : 0;
  }
}

}  // namespace zono::sparse
