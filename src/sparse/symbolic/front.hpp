#pragma once

// The multifrontal form (Duff and Reid 1983). A large supernode has a dense front, whose rows are
// its pivots and then its border: the later rows that its subtree touches. Eliminating the pivots
// leaves a panel, which is part of the factor, and an update of the border for the parent.

#include <algorithm>
#include <cstdint>

#include "core/math/integers.hpp"
#include "core/math/search.hpp"

namespace zono::sparse {

/// Fronts are worked on in square tiles of this size. Pivots and border each start a new tile.
constexpr int kTile = 64;

/// The columns of panels and updates start at multiples of this many numbers.
constexpr int kAlignment = 4;

/// The tiles on and below the diagonal of a matrix, stored by columns.
struct Trapezoid {
  index_t start;
  index_t height;

  /// Where the column's row 0 would lie. In strip s of tiles, each column lacks its first s tiles.
  ZONO_INLINE index_t column(int c) const {
    const int lacking = c / kTile * kTile;
    return start + c * height - index_t{lacking} * (c - lacking / 2 - (kTile / 2 - 1));
  }

  ZONO_INLINE index_t at(index_t row, int c) const { return column(c) + row; }

  /// From a column to the next in its strip.
  ZONO_INLINE index_t stride(int c) const { return height - c / kTile * kTile; }

  ZONO_INLINE index_t entries(int columns) const {
    return columns == 0 ? 0 : at(height, columns - 1) - start;
  }
};

/// One tile's range of rows, or of columns.
struct Span {
  /// Among the front's rows.
  int first;
  int count;

  /// Among the panel's rows, which have a gap between pivots and border.
  int in_panel;
};

struct Front {
  /// The position of the first pivot in the order of elimination.
  std::int32_t first_pivot = 0;
  std::int32_t pivots = 0;
  std::int32_t border = 0;

  /// The border rows of the level's earlier fronts.
  std::int32_t border_before = 0;

  /// The positions of the border's rows, ascending.
  const std::int32_t* border_rows = nullptr;

  /// For each child and each row: the row's index in that child's border, or -1.
  const std::int32_t* sources = nullptr;

  /// Where the panel starts in the factor. It has the reciprocals of the diagonal's entries in
  /// their place.
  index_t panel_start = 0;

  /// Where the update starts among the level's.
  index_t update_start = 0;

  /// Among the fronts; small children are not counted. A root's parent is -1.
  std::int32_t parent = -1;
  std::int32_t first_child = 0;
  std::int32_t children = 0;

  /// The first of a counter for each row of tiles, if the tiles are tasks of their own; else -1.
  std::int32_t counters = -1;

  ZONO_INLINE bool is_split() const { return counters >= 0; }
  ZONO_INLINE int rows() const { return pivots + border; }
  ZONO_INLINE int pivot_tiles() const { return ceil_div(pivots, kTile); }
  ZONO_INLINE int tiles() const { return pivot_tiles() + ceil_div(border, kTile); }
  ZONO_INLINE int border_in_panel() const { return round_up(pivots, kAlignment); }

  ZONO_INLINE Trapezoid update() const { return {update_start, round_up(border, kAlignment)}; }
  ZONO_INLINE Trapezoid panel() const { return {panel_start, border_in_panel() + update().height}; }
  ZONO_INLINE index_t panel_entries() const { return panel().entries(pivots); }

  ZONO_INLINE Span span(int tile) const {
    if (tile < pivot_tiles()) {
      return {tile * kTile, std::min(pivots - tile * kTile, int{kTile}), tile * kTile};
    }
    const int offset = (tile - pivot_tiles()) * kTile;
    return {pivots + offset, std::min(border - offset, int{kTile}), border_in_panel() + offset};
  }

  ZONO_INLINE std::int32_t position(int row) const {
    return row < pivots ? first_pivot + row : border_rows[row - pivots];
  }

  /// The reverse, for a position that the front has.
  ZONO_INLINE int row_at(std::int32_t position) const {
    return position < first_pivot + pivots
               ? position - first_pivot
               : pivots + static_cast<int>(lower_bound(border_rows, 0, border, position));
  }

  ZONO_INLINE const std::int32_t* sources_of(int child) const {
    return sources + index_t{child} * rows();
  }
};

}  // namespace zono::sparse
