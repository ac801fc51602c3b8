#pragma once

#include <vector>

#include "sparse/ordering/graph.hpp"
#include "sparse/ordering/tree.hpp"

namespace zono::sparse {

struct Dissection {
  Tree tree;

  /// The vertex at each position.
  PooledVector<Vertex> order;

  /// In the order of their positions.
  std::vector<Node> leaves{};
};

/// A set is a leaf if it has no more than `size` vertices, or if its separator would take more than
/// the `share` of them.
struct LeafRule {
  Vertex size;
  double share = 1;
};

/// Cuts the graph, and orders its leaves by minimum degree.
Dissection dissect(const CpuBackend& cpu, const Graph& graph, const LeafRule& rule);

}  // namespace zono::sparse
