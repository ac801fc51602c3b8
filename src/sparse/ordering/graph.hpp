#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "core/parallel/cpu_backend.hpp"
#include "core/runtime/pooled.hpp"

namespace zono::sparse {

using Vertex = std::int32_t;

/// An undirected graph on the host, without loops.
struct Graph {
  Array<std::uint32_t, 1> starts;

  /// May be longer than the edges need.
  Array<Vertex, 1> ends;

  /// How many rows and entries each vertex and edge stands for. Each is empty if all count as 1.
  PooledVector<std::int32_t> vertex_weights{};
  Array<std::uint32_t, 1> edge_weights{};

  Vertex size() const { return static_cast<Vertex>(starts.size()) - 1; }

  std::span<const Vertex> neighbours(Vertex v) const {
    return {ends.data() + starts.data()[v], ends.data() + starts.data()[v + 1]};
  }

  std::int32_t weight(Vertex v) const { return vertex_weights.empty() ? 1 : vertex_weights[v]; }

  std::int32_t total_weight() const {
    return vertex_weights.empty() ? size()
                                  : std::reduce(vertex_weights.begin(), vertex_weights.end());
  }

  /// `end` is one of those that `neighbours` refers to.
  std::uint32_t edge_weight(const Vertex& end) const {
    return edge_weights.data() == nullptr ? 1 : edge_weights.data()[&end - ends.data()];
  }
};

/// Lets Ctrl-C into a loop over the vertices of a large graph.
inline void poll_at(const CpuBackend& cpu, index_t step) {
  constexpr index_t kStepsPerPoll = 1 << 14;
  if (step % kStepsPerPoll == kStepsPerPoll - 1) {
    cpu.poll();
  }
}

/// For a loop that visits each vertex's neighbours.
inline index_t vertices_per_task(const Graph& graph) {
  constexpr index_t kEdgesPerTask = 1 << 14;
  return kEdgesPerTask * graph.size() / std::max<index_t>(graph.ends.size() + graph.size(), 1);
}

/// An order in which neighbours lie close together. Dense vertices follow the `sparse` ones.
struct Traversal {
  PooledVector<Vertex> order;
  Vertex sparse;

  /// The most vertices that waited at once, which is about the size of a poor separator.
  Vertex width = 0;
};

Traversal breadth_first(const CpuBackend& cpu, const Graph& graph);

/// The graph among these vertices, numbered in their order.
Graph induced(const CpuBackend& cpu, const Graph& graph, std::span<const Vertex> vertices);

PooledVector<Vertex> inverse_of(const CpuBackend& cpu, std::span<const Vertex> order);

/// A graph in which groups of vertices have become one.
struct Coarsening {
  Graph graph;

  /// For each vertex of the finer graph.
  PooledVector<Vertex> groups;
};

/// Graphs of up to so many vertices are cut without coarsening.
constexpr Vertex kCoarsestSize = 250;

/// Groups of this weight leave a balanced cut possible.
inline std::int32_t max_group_weight(const Graph& graph) {
  return std::max(3 * (graph.total_weight() / kCoarsestSize), 2);
}

/// Whether coarsening was worth its while.
inline bool has_shrunk(const Graph& fine, const Graph& coarse) {
  return coarse.size() < fine.size() - fine.size() / 10;
}

/// Joins a few vertices at a time along heavy edges, to weigh at most `max_weight` together.
Coarsening coarsen(const CpuBackend& cpu, const Graph& graph, std::int32_t max_weight);

enum Side : std::uint8_t { kLeft, kRight, kSeparator, kUndecided };

/// Finds a small separator that leaves neither part more than 60% of the vertices.
PooledVector<Side> separate(const CpuBackend& cpu, const Graph& graph);

}  // namespace zono::sparse
