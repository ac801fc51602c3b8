#pragma once

// Nested dissection. A separator cuts a set of rows into two that share no entry; it is eliminated
// after both, which are cut in their turn.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/parallel/cpu_backend.hpp"
#include "sparse/matrix/symmetric.hpp"
#include "sparse/ordering/stencil.hpp"

namespace zono::sparse {

/// Sets of up to so many rows are not cut.
constexpr int kLeafRows = 48;

/// A set of rows, as their positions in the order of elimination: the left part, the right part,
/// and the separator. Any of them may be empty. In a leaf, all rows count as the separator.
struct Node {
  std::int32_t begin;
  std::int32_t middle;
  std::int32_t first_pivot;
  std::int32_t end;

  static Node leaf(std::int32_t begin, std::int32_t end) { return {begin, begin, begin, end}; }

  ZONO_INLINE int pivots() const { return end - first_pivot; }

  /// `side` is 0 for the left part and 1 for the right.
  ZONO_INLINE std::int32_t part_begin(int side) const { return side == 0 ? begin : middle; }
  ZONO_INLINE std::int32_t part_end(int side) const { return side == 0 ? middle : first_pivot; }
  ZONO_INLINE bool has_part(int side) const { return part_begin(side) < part_end(side); }
  int parts() const { return (has_part(0) ? 1 : 0) + (has_part(1) ? 1 : 0); }
};

/// The nodes by depth. The parts of one level's nodes, unless empty, are the next level's in order.
struct Tree {
  std::vector<Node> nodes;
  std::vector<index_t> level_starts = {0};

  void end_level() { level_starts.push_back(std::ssize(nodes)); }
  index_t levels() const { return std::ssize(level_starts) - 1; }
};

struct Ordering {
  Tree tree;

  /// On the device: the row at each position.
  Array<std::uint32_t, 1> rows;
};

/// Cuts boxes of the grid. `points` gives each row's point; if null, it is the row's own index.
template <class AnyBackend>
Ordering dissect_grid(const AnyBackend& backend, const Stencil& stencil, index_t size,
                      const std::int32_t* points);

/// The tree, and the row at each position, for a `Structure`'s arrays on the host.
std::pair<Tree, std::vector<std::uint32_t>> dissect_pattern(const CpuBackend& cpu,
                                                            Array<std::uint32_t, 1> starts,
                                                            Array<std::int32_t, 1> columns);

/// Cuts any graph, on all of the host's cores.
template <class AnyBackend>
Ordering dissect_graph(const AnyBackend& backend, const Structure& structure) {
  constexpr double kBytesPerEntry = 48;  // Of a graph, its coarser images and its parts together.
  require_room(kBytesPerEntry * static_cast<double>(structure.entries() + structure.size()));
  const Context host{.interrupt = backend.context().interrupt};
  auto [tree, rows] = dissect_pattern(
      CpuBackend(host), to_host(backend, structure.starts.data(), structure.size() + 1),
      to_host(backend, structure.columns.data(), structure.entries()));
  return {std::move(tree), to_device(backend, rows)};
}

/// On the grid if there is one.
template <class AnyBackend>
Ordering dissect(const AnyBackend& backend, const Structure& structure,
                 const std::optional<Stencil>& stencil) {
  return stencil ? dissect_grid(backend, *stencil, structure.size(), nullptr)
                 : dissect_graph(backend, structure);
}

}  // namespace zono::sparse
