#pragma once

// Small supernodes store no update. Each later column subtracts their products itself, in a fixed
// order, straight from their panels. All descendants of a small supernode are small, so together
// they turn the matrix into its Schur complement before the first front is assembled.

#include <cstdint>
#include <vector>

#include "core/math/integers.hpp"
#include "core/math/portable.hpp"
#include "sparse/ordering/supernodes.hpp"

namespace zono::sparse {

ZONO_INLINE index_t small_entries(index_t pivots, index_t border) {
  return pivots * (pivots + 1) / 2 + pivots * border;
}

/// Each ends where the next begins.
struct SmallNode {
  std::uint32_t panel_start;
  std::int32_t first_pivot;
  std::uint32_t first_border;
};

/// Stored by rows, without padding: a triangle with the diagonal's reciprocals, then the border.
struct SmallPanel {
  index_t start;
  std::int32_t first_pivot;
  int pivots;
  int border;
  const std::int32_t* border_rows;

  ZONO_INLINE index_t pivot_row(int i) const { return start + i * (i + 1) / 2; }
  ZONO_INLINE index_t border_row(int k) const { return start + small_entries(pivots, k); }
  ZONO_INLINE index_t row(int i) const {
    return i < pivots ? pivot_row(i) : border_row(i - pivots);
  }
};

/// A row of a small supernode's border.
struct Use {
  std::uint32_t node;
  std::uint32_t row;
};

/// A GPU cuts a column with more uses than this into pieces, whose sums are added afterwards.
constexpr index_t kMaxWholeUses = 1024;

struct Piece {
  std::int32_t position;
  std::uint32_t first_use;
  std::uint32_t end_use;

  /// In a column's first piece, how many it has; else 0.
  std::int32_t count;

  /// Where its sums lie in the scratch: one for each of the column's rows.
  index_t sums;
};

/// The most columns that a GPU updates at once.
constexpr int kMaxRunWidth = 6;

/// Independent small supernodes. After the last level comes one that stands for all fronts.
struct SmallLevel {
  struct Range {
    index_t first;
    index_t count;
  };

  Range nodes;
  Range positions;
  Range pieces;

  index_t uses;
  index_t border_rows;

  /// Only a GPU has these, to size its teams. Columns that are cut do not count.
  std::uint32_t most_uses;
  std::uint32_t most_pivots;

  /// A bit for each number up to `kMaxRunWidth` that does not divide all vertices' weights.
  std::uint32_t misfit_widths;

  /// The columns come in runs of so many, which have the same supernodes as their uses.
  ZONO_INLINE int run_width() const {
    return bit_width(~misfit_widths & ((2U << kMaxRunWidth) - 1)) - 1;
  }
};

struct SmallPart {
  Array<SmallNode, 1> nodes;

  /// The positions of the borders' rows. Each supernode's ascend.
  Array<std::int32_t, 1> borders;

  /// For each position, the rows that small supernodes have for it, in their order. The host lists
  /// only those from other tasks: within a task, a supernode hands its products on itself.
  Array<std::uint32_t, 1> use_starts;
  Array<Use, 1> uses;

  Array<Piece, 1> pieces;
  index_t piece_sums = 0;

  std::vector<SmallLevel> levels;

  /// Only on a GPU: a copy of the levels. Only on the host: the first supernode of each task.
  Array<SmallLevel, 1> levels_on_gpu;
  std::vector<std::uint32_t> task_starts;
};

}  // namespace zono::sparse
