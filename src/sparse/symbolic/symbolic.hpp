#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/parallel/cpu_backend.hpp"
#include "sparse/ordering/grid.hpp"
#include "sparse/symbolic/plan.hpp"
#include "sparse/symbolic/small.hpp"

namespace zono::sparse {

/// A column of the factor. Its rows are counted as its supernode's: the pivots, then the border.
struct Column {
  /// Where row 0 would lie, and from there the border's first.
  index_t base;
  int border_offset;
  bool is_small;

  std::int32_t first_pivot;
  int pivots;
  int border;
  const std::int32_t* border_rows;

  ZONO_INLINE int rows() const { return pivots + border; }

  ZONO_INLINE index_t offset(int row) const {
    if (row < pivots) {
      return is_small ? row * (row + 1) / 2 : row;
    }
    return border_offset + index_t{row - pivots} * (is_small ? pivots : 1);
  }

  ZONO_INLINE index_t at(int row) const { return base + offset(row); }

  ZONO_INLINE std::int32_t position(int row) const {
    return row < pivots ? first_pivot + row : border_rows[row - pivots];
  }

  /// The first row at this position or a later one.
  ZONO_INLINE int find(std::int32_t position) const {
    return position < first_pivot + pivots
               ? position - first_pivot
               : pivots + static_cast<int>(lower_bound(border_rows, 0, border, position));
  }
};

/// Where the factor's entries lie.
struct PanelMap {
  /// For each position its small supernode, or its front with all bits inverted.
  const std::int32_t* owners;
  const SmallNode* nodes;
  const std::int32_t* borders;
  const Front* fronts;

  ZONO_INLINE SmallPanel small(index_t index) const {
    const SmallNode node = nodes[index];
    return {node.panel_start, node.first_pivot, nodes[index + 1].first_pivot - node.first_pivot,
            static_cast<int>(nodes[index + 1].first_border - node.first_border),
            borders + node.first_border};
  }

  ZONO_INLINE Column column(index_t position) const {
    const std::int32_t owner = owners[position];
    if (owner >= 0) {
      const SmallPanel panel = small(owner);
      return {.base = panel.start + position - panel.first_pivot,
              .border_offset = panel.pivots * (panel.pivots + 1) / 2,
              .is_small = true,
              .first_pivot = panel.first_pivot,
              .pivots = panel.pivots,
              .border = panel.border,
              .border_rows = panel.border_rows};
    }
    const Front& front = fronts[~owner];
    return {.base = front.panel().column(static_cast<int>(position - front.first_pivot)),
            .border_offset = front.border_in_panel(),
            .is_small = false,
            .first_pivot = front.first_pivot,
            .pivots = front.pivots,
            .border = front.border,
            .border_rows = front.border_rows};
  }

  /// Of two positions in either order. It is -1 if the factor has no such entry.
  ZONO_INLINE index_t entry(std::int32_t first, std::int32_t second) const {
    const Column own = column(std::min(first, second));
    const int row = own.find(std::max(first, second));
    return row < own.rows() && own.position(row) == std::max(first, second) ? own.at(row) : -1;
  }
};

/// All about a factor that follows from the matrix's structure. The arrays lie on the device.
struct Symbolic {
  std::shared_ptr<const Structure> structure;

  /// The row at each position in the order of elimination, and the reverse.
  Array<std::uint32_t, 1> rows;
  Array<std::int32_t, 1> positions;

  Array<std::int32_t, 1> owners;
  SmallPart small;
  Plan plan;
  Array<Front, 1> fronts;
  Array<Task, 1> tasks;

  /// What the fronts point to.
  std::vector<Array<std::int32_t, 1>> lists;

  /// An entry of the structure goes to its row's base plus its own offset, unless that is
  /// `kNothing` because it lies above the factor's diagonal.
  Array<index_t, 1> bases;
  Array<std::uint32_t, 1> offsets;

  index_t size() const { return rows.size(); }

  PanelMap map() const {
    return {owners.data(), small.nodes.data(), small.borders.data(), fronts.data()};
  }
};

// None of these allocates anything of the factor's size.

/// Finds the fronts of a grid's dissection.
template <class AnyBackend>
Symbolic analyse_grid(const AnyBackend& backend, std::shared_ptr<const Structure> structure,
                      GridOrder order);

/// Reorders the small supernodes for the host.
void group_into_subtrees(const CpuBackend& cpu, Supernodes& supernodes);

/// Lays supernodes out row by row.
template <class AnyBackend>
Symbolic arrange(const AnyBackend& backend, std::shared_ptr<const Structure> structure,
                 Supernodes supernodes);

/// The last step of both: uploads the tasks, and maps the structure's entries.
template <class AnyBackend>
void complete(const AnyBackend& backend, Symbolic& symbolic);

}  // namespace zono::sparse
