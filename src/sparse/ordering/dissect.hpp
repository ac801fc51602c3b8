#pragma once

#include <vector>

#include "sparse/ordering/graph.hpp"
#include "sparse/ordering/ordering.hpp"

namespace zono::sparse {

struct Dissection {
  Tree tree;

  /// The vertex at each position.
  std::vector<Vertex> order;
};

/// Cuts until no set has more than `leaf_size` vertices.
Dissection dissect(const CpuBackend& cpu, Graph graph, Vertex leaf_size);

}  // namespace zono::sparse
