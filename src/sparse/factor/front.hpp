#pragma once

// The multifrontal form (Duff and Reid 1983). Each node of the dissection has a dense front, whose
// rows are its pivots and then its border: the later rows that its subtree touches. Eliminating the
// pivots leaves a panel, which is part of the factor, and an update of the border for the parent.

#include <algorithm>
#include <cstdint>

#include "core/math/integers.hpp"
#include "sparse/ordering/ordering.hpp"

namespace zono::sparse {

/// Fronts are worked on in square tiles of this size. Pivots and border each start a new tile.
constexpr int kTile = 64;

/// The columns of panels and updates start at multiples of this many numbers.
constexpr int kAlignment = 4;

/// One tile's range of rows, or of columns.
struct Span {
  /// Among the front's rows.
  int first;
  int count;

  /// Among the panel's rows, which have a gap between pivots and border.
  int in_panel;
};

struct Front {
  Node node;

  /// The positions of the border's rows, ascending.
  const std::int32_t* border_rows;

  /// For each side and each row: the row's index in that child's border, or -1.
  const std::int32_t* sources;

  /// Where the panel starts in the factor. It is stored by columns, with the reciprocals of the
  /// diagonal's entries in their place.
  index_t panel;

  /// Where the update starts among the level's. It is square, with only the lower triangle in use.
  index_t update;

  /// The rows and border rows of the level's earlier fronts.
  std::int32_t rows_before;
  std::int32_t border_before;

  std::int32_t border;
  std::int32_t first_child;

  /// The first of a counter for each row of tiles, if the tiles are tasks of their own; else -1.
  std::int32_t counters;

  ZONO_INLINE bool is_split() const { return counters >= 0; }
  ZONO_INLINE int pivots() const { return node.pivots(); }
  ZONO_INLINE int rows() const { return pivots() + border; }
  ZONO_INLINE int pivot_tiles() const { return ceil_div(pivots(), kTile); }
  ZONO_INLINE int tiles() const { return pivot_tiles() + ceil_div(border, kTile); }

  ZONO_INLINE int border_in_panel() const { return round_up(pivots(), kAlignment); }
  ZONO_INLINE index_t update_stride() const { return round_up(border, kAlignment); }
  ZONO_INLINE index_t stride() const { return border_in_panel() + update_stride(); }

  /// Where the panel's entry lies in the factor.
  ZONO_INLINE index_t at(index_t panel_row, index_t column) const {
    return panel + column * stride() + panel_row;
  }

  ZONO_INLINE Span span(int tile) const {
    if (tile < pivot_tiles()) {
      return {tile * kTile, std::min(pivots() - tile * kTile, int{kTile}), tile * kTile};
    }
    const int offset = (tile - pivot_tiles()) * kTile;
    return {pivots() + offset, std::min(border - offset, int{kTile}), border_in_panel() + offset};
  }

  ZONO_INLINE std::int32_t position(int row) const {
    return row < pivots() ? node.first_pivot + row : border_rows[row - pivots()];
  }

  /// Only if the node has that part.
  ZONO_INLINE int child(int side) const { return first_child + (node.has_part(0) ? side : 0); }
  ZONO_INLINE const std::int32_t* sources_of(int side) const { return sources + side * rows(); }
};

}  // namespace zono::sparse
