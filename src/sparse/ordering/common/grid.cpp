// Dissection of a grid. The cuts follow from its extents alone, so each row finds its own way down
// the tree of boxes, and one sort gives the order.

#include "sparse/ordering/grid.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/math/integers.hpp"
#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"
#include "sparse/matrix/build.hpp"

namespace zono::sparse {
namespace {

/// Sets of up to so many rows are not cut.
constexpr int kLeafRows = 48;

/// A part of the grid.
struct Box {
  Triple extents;

  /// Its axes are then the grid's diagonals, and only every other point is one of the grid's.
  bool is_turned = false;

  /// Puts the box into one that is turned by 45 degrees, and returns the point's place in that.
  /// A cross reaches as far along these axes, but a square of as many points has a border that is
  /// shorter by the root of 2.
  ZONO_INLINE Triple turn(const Triple& point = {}) {
    const Triple turned = {0, point[1] + point[2], point[1] - point[2] + extents[2] - 1};
    extents[1] = extents[2] = extents[1] + extents[2] - 1;
    is_turned = true;
    return turned;
  }

  /// The axis whose separator has the fewest points, or -1 if the box is a leaf.
  ZONO_INLINE int axis_to_cut(const Triple& reach) const {
    int best = -1;
    index_t best_reach = 1;
    index_t best_extent = 0;
    each<kGridAxes>([&](int axis) {
      if (extents[axis] >= index_t{reach[axis]} + 2 &&
          reach[axis] * best_extent < best_reach * extents[axis]) {
        best = axis;
        best_reach = reach[axis];
        best_extent = extents[axis];
      }
    });
    return volume(extents) > (is_turned ? 2 * kLeafRows : kLeafRows) ? best : -1;
  }
};

/// After how many cuts the boxes are turned, if at all: when they are about square.
int depth_of_turn(const Stencil& stencil) {
  const auto [shorter, longer] = std::minmax(stencil.extents[1], stencil.extents[2]);
  return stencil.is_cross ? std::ilogb(longer / shorter) : -1;
}

/// The most cuts on the way to a leaf, found by always taking the larger part.
int height_of(const Stencil& stencil) {
  Box box{stencil.extents};
  for (int depth = 0;; ++depth) {
    if (depth == depth_of_turn(stencil)) {
      box.turn();
    }
    const int axis = box.axis_to_cut(stencil.reach);
    if (axis < 0) {
      return depth;
    }
    box.extents[axis] = ceil_div(box.extents[axis] - stencil.reach[axis], 2);
  }
}

/// A subtree of a complete binary tree whose nodes are numbered children first.
struct Slots {
  std::uint32_t first;
  int height;

  ZONO_INLINE std::uint32_t root() const { return first + (2U << height) - 2; }
  ZONO_INLINE Slots part(int side) const {
    return {first + side * ((1U << height) - 1), height - 1};
  }
};

/// The node whose separator holds the point.
ZONO_INLINE std::uint32_t slot_of(Triple point, const Stencil& stencil, int turn_depth,
                                  Slots slots) {
  Box box{stencil.extents};
  for (int depth = 0; slots.height > 0; ++depth) {
    if (depth == turn_depth) {
      point = box.turn(point);
    }
    const int cut = box.axis_to_cut(stencil.reach);
    int side = -1;
    each<kGridAxes>([&](int axis) {  // Constant indices keep the arrays in registers.
      const int left = (box.extents[axis] - stencil.reach[axis]) / 2;
      const int right_begin = left + stencil.reach[axis];
      if (axis == cut && point[axis] < left) {
        side = 0;
        box.extents[axis] = left;
      } else if (axis == cut && point[axis] >= right_begin) {
        side = 1;
        box.extents[axis] -= right_begin;
        point[axis] -= right_begin;
      }
    });
    if (side < 0) {
      break;
    }
    slots = slots.part(side);
  }
  return slots.root();
}

/// The tree of the slots that hold rows, given the position at which each slot starts. Rows that
/// are no points follow the last slot.
Tree prune(Slots whole, const std::int32_t* starts, std::int32_t size) {
  const auto node_of = [&](Slots slots) {
    const std::int32_t begin = starts[slots.first];
    const std::int32_t end = starts[slots.root() + 1];
    return slots.height == 0 || end - begin <= kLeafRows
               ? Node::leaf(begin, end)
               : Node{begin, starts[slots.part(1).first], starts[slots.root()], end};
  };
  Tree tree;
  if (const std::int32_t points = starts[whole.root() + 1]; points < size) {
    tree.nodes.push_back({0, points, points, size});
    tree.end_level();
  }
  for (std::vector<Slots> level = {whole}, next; !level.empty(); level.swap(next), next.clear()) {
    for (Slots slots : level) {
      Node node = node_of(slots);
      while (node.pivots() == 0 && node.has_part(0) != node.has_part(1)) {  // It cuts nothing.
        slots = slots.part(node.has_part(0) ? 0 : 1);
        node = node_of(slots);
      }
      tree.nodes.push_back(node);
      for (const int side : {0, 1}) {
        if (node.has_part(side)) {
          next.push_back(slots.part(side));
        }
      }
    }
    tree.end_level();
  }
  return tree;
}

}  // namespace

template <class AnyBackend>
GridOrder dissect_grid(const AnyBackend& backend, const Stencil& stencil, index_t size,
                       const std::int32_t* points) {
  const Slots whole{0, height_of(stencil)};
  const int turn_depth = depth_of_turn(stencil);
  auto slots = backend.template allocate<std::uint64_t>(size);
  auto rows = backend.template allocate<std::uint32_t>(size);
  const auto descend = [=, keys = slots.data(), values = rows.data()] ZONO_ANYWHERE(index_t row) {
    const index_t point = points == nullptr ? row : points[row];
    keys[row] = point < 0 ? whole.root() + 1
                          : slot_of(point_at(point, stencil.extents), stencil, turn_depth, whole);
    values[row] = row;
  };
  for_each(backend, "sparse.descend", size, descend, 32);
  sort(backend, slots, whole.height + 1, &rows);

  auto starts = backend.template allocate<std::int32_t>(index_t{whole.root()} + 2);
  const auto search = [=, keys = slots.data(), out = starts.data()] ZONO_ANYWHERE(index_t slot) {
    out[slot] = static_cast<std::int32_t>(lower_bound(keys, 0, size, slot));
  };
  for_each(backend, "sparse.slot_starts", starts.size(), search, 16);
  const auto found = to_host(backend, starts.data(), starts.size());
  return {prune(whole, found.data(), static_cast<std::int32_t>(size)), std::move(rows)};
}

template <class AnyBackend>
std::optional<GridOrder> dissect_beside_dense_rows(const AnyBackend& backend,
                                                   const Structure& structure) {
  const StructureView view = structure.view();
  const auto is_sparse = [=, most = dense_degree(view.size)]
      ZONO_ANYWHERE(index_t row) { return view.starts[row + 1] - view.starts[row] <= most; };
  const auto ranks = lay_out(backend, "sparse.sparse_rows", view.size, is_sparse);
  const index_t count = total_of(backend, ranks);
  const index_t dense = view.size - count;
  if (dense == 0 || dense * dense > count * kLeafRows) {
    return std::nullopt;
  }
  auto points = backend.template allocate<std::int32_t>(view.size);
  const auto number = [rank = ranks.data(), point = points.data()] ZONO_ANYWHERE(index_t row) {
    point[row] = rank[row] == rank[row + 1] ? -1 : static_cast<std::int32_t>(rank[row]);
  };
  for_each(backend, "sparse.points", view.size, number);
  const auto point_of = [point = points.data()] ZONO_ANYWHERE(index_t row) { return point[row]; };
  const std::optional<Stencil> stencil =
      find_stencil(backend, restricted(backend, view, count, point_of, /*has_diagonal=*/true), {});
  if (!stencil || stencil->long_axes() < 2) {
    return std::nullopt;
  }
  return dissect_grid(backend, *stencil, view.size, points.data());
}

ZONO_FOR_THIS_BACKEND(dissect_grid);
ZONO_FOR_THIS_BACKEND(dissect_beside_dense_rows);

}  // namespace zono::sparse
