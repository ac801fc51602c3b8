#pragma once

#include <array>
#include <utility>
#include <vector>

#include "sparse/ordering/graph.hpp"

namespace zono::sparse {

/// A vertex separator of a graph: no edge joins the left to the right.
class Cut {
 public:
  /// Sweeps the graph breadth first from `seed`, and takes the best front. `last_reached` is then a
  /// vertex far from the seed.
  static Cut grown_from(const Graph& graph, Vertex seed, Vertex& last_reached);

  /// Lets the left and the right spread into the undecided vertices.
  static Cut completed(const Graph& graph, PooledVector<Side> sides);

  /// The same cut of the finer graph, whose vertices went into `groups`.
  Cut projected(const Graph& fine, const PooledVector<Vertex>& groups) const;

  /// Moves vertices out of the separator while that lowers the cost, across hills too.
  void refine(const CpuBackend& cpu);

  /// Lower is better. The first number is by how much the larger part is too large.
  using Cost = std::pair<index_t, double>;
  Cost cost() const;
  bool is_balanced() const { return cost().first == 0; }

  PooledVector<Side> take_sides() && { return std::move(sides_); }

 private:
  struct Pass;

  explicit Cut(const Graph& graph) : graph_(&graph) {}

  index_t part_limit() const;
  void assign(Vertex v, Side side);
  void list_separator();

  const Graph* graph_;
  PooledVector<Side> sides_;
  std::array<index_t, 4> weights_{};
  PooledVector<Vertex> separator_;
};

}  // namespace zono::sparse
