#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sparse/ordering/graph.hpp"
#include "sparse/ordering/tree.hpp"

namespace zono::sparse {

/// The elimination tree of a graph's vertices, in postorder. That order has the same fill as the
/// one that was asked for. A vertex's largest subtree comes right before it.
struct EliminationTree {
  /// The vertex at each place, and the place of each vertex.
  PooledVector<Vertex> order;
  PooledVector<Vertex> places;

  /// For each place. A root's parent is -1.
  PooledVector<Vertex> parents;
  PooledVector<std::int32_t> subtree_sizes;

  /// The later rows in which its columns of the factor have entries.
  PooledVector<std::uint32_t> borders;

  /// Of the factor without padding.
  double entries = 0;
  double flops = 0;
};

/// In time that hardly exceeds the graph's size, however large the factor is. If the order is a
/// dissection, its `leaves`, ascending, are taken on all cores.
EliminationTree elimination_tree(const CpuBackend& cpu, const Graph& graph,
                                 const PooledVector<Vertex>& order, std::span<const Node> leaves);

}  // namespace zono::sparse
