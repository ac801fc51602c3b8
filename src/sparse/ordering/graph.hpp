#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/cpu_backend.hpp"

namespace zono::sparse {

using Vertex = std::int32_t;

/// An undirected graph on the host, without loops.
struct Graph {
  std::vector<std::uint32_t> starts = {0};
  std::vector<Vertex> ends;

  /// How many rows and entries each vertex and edge stands for. Both are empty if all are 1.
  std::vector<std::int32_t> vertex_weights;
  std::vector<std::int32_t> edge_weights;

  Vertex size() const { return static_cast<Vertex>(starts.size()) - 1; }

  std::span<const Vertex> neighbours(Vertex v) const {
    return {ends.data() + starts[v], ends.data() + starts[v + 1]};
  }

  std::int32_t weight(Vertex v) const { return vertex_weights.empty() ? 1 : vertex_weights[v]; }
  std::int32_t edge_weight(std::uint32_t e) const {
    return edge_weights.empty() ? 1 : edge_weights[e];
  }
};

/// Lets Ctrl-C into a loop over the vertices of a large graph.
inline void poll_at(const CpuBackend& cpu, index_t step) {
  constexpr index_t kStepsPerPoll = 1 << 14;
  if (step % kStepsPerPoll == kStepsPerPoll - 1) {
    cpu.poll();
  }
}

/// A graph in which groups of vertices have become one.
struct Coarsening {
  Graph graph;

  /// For each vertex of the finer graph.
  std::vector<Vertex> groups;
};

/// Joins a few vertices at a time along heavy edges, to weigh at most `max_weight` together.
Coarsening coarsen(const CpuBackend& cpu, const Graph& graph, std::int32_t max_weight);

enum Side : std::uint8_t { kLeft, kRight, kSeparator };

/// Finds a small separator that leaves neither part more than 60% of the vertices.
std::vector<Side> separate(const CpuBackend& cpu, const Graph& graph);

}  // namespace zono::sparse
