// Numbering a graph so that neighbours lie close in memory.

#include "sparse/ordering/graph.hpp"

#include <algorithm>
#include <utility>

#include "core/parallel/algorithms.hpp"
#include "sparse/matrix/symmetric.hpp"

namespace zono::sparse {
namespace {

/// Vertices lie anywhere in memory, so those that come after `order[i]` are asked for early. GCC
/// drops a call that only prefetches unless it is inlined first.
ZONO_INLINE void prefetch_later(const Graph& graph, const Vertex* order, index_t i, index_t end) {
  constexpr index_t kAhead = 16;
  if (i + 2 * kAhead < end) {
    const std::uint32_t* starts = graph.starts.data();
    __builtin_prefetch(starts + order[i + 2 * kAhead]);
    __builtin_prefetch(graph.ends.data() + starts[order[i + kAhead]]);
    __builtin_prefetch(graph.ends.data() + starts[order[i + kAhead] + 1]);
  }
}

}  // namespace

Traversal breadth_first(const CpuBackend& cpu, const Graph& graph) {
  PooledVector<Vertex> dense;
  std::vector<std::uint8_t> is_unreached(graph.size(), 1);
  const index_t most = dense_degree(graph.size());
  for (Vertex v = 0; v < graph.size(); ++v) {
    if (std::ssize(graph.neighbours(v)) > most) {
      dense.push_back(v);
      is_unreached[v] = 0;
    }
  }
  // With a spare place at the end, so that reaching a vertex needs no branch.
  Traversal traversal{PooledVector<Vertex>(graph.size() + 1),
                      graph.size() - static_cast<Vertex>(dense.size())};
  Vertex* const order = traversal.order.data();
  Vertex reached = 0;
  const auto reach = [&](Vertex v) {
    order[reached] = v;
    reached += std::exchange(is_unreached[v], 0);
  };
  for (Vertex i = 0, next_seed = 0; i < traversal.sparse; ++i) {
    poll_at(cpu, i);
    while (i == reached) {
      reach(next_seed++);
    }
    prefetch_later(graph, order, i, reached);
    std::ranges::for_each(graph.neighbours(order[i]), reach);
    traversal.width = std::max(traversal.width, reached - i);
  }
  traversal.order.resize(traversal.sparse);
  traversal.order.insert(traversal.order.end(), dense.begin(), dense.end());
  return traversal;
}

Graph induced(const CpuBackend& cpu, const Graph& graph, std::span<const Vertex> vertices) {
  const index_t count = std::ssize(vertices);
  PooledVector<Vertex> numbers(graph.size(), -1);
  for_each(cpu, "sparse.number", count,
           [&](index_t v) { numbers[vertices[v]] = static_cast<Vertex>(v); });
  const auto stays = [&](Vertex u) { return numbers[u] >= 0; };

  Graph part{cpu.allocate<std::uint32_t>(count + 1), {}};
  part.vertex_weights.resize(graph.vertex_weights.empty() ? 0 : count);
  std::uint32_t* const starts = part.starts.data();
  cpu.parallel_for(count, vertices_per_task(graph), [&](index_t begin, index_t end) {
    for (index_t v = begin; v < end; ++v) {
      const auto neighbours = graph.neighbours(vertices[v]);
      starts[v] =
          count == graph.size() ? std::ssize(neighbours) : std::ranges::count_if(neighbours, stays);
      if (!part.vertex_weights.empty()) {
        part.vertex_weights[v] = graph.weight(vertices[v]);
      }
    }
  });
  starts[count] = 0;
  exclusive_scan(cpu, part.starts);
  part.ends = cpu.allocate<Vertex>(starts[count]);
  cpu.parallel_for(count, vertices_per_task(graph), [&](index_t begin, index_t end) {
    Vertex* next = part.ends.data() + starts[begin];
    for (index_t v = begin; v < end; ++v) {
      prefetch_later(graph, vertices.data(), v, end);
      for (const Vertex u : graph.neighbours(vertices[v])) {
        if (stays(u)) {
          *next++ = numbers[u];
        }
      }
    }
  });
  return part;
}

PooledVector<Vertex> inverse_of(const CpuBackend& cpu, std::span<const Vertex> order) {
  PooledVector<Vertex> places(order.size());
  for_each(cpu, "sparse.invert", std::ssize(order),
           [&](index_t place) { places[order[place]] = static_cast<Vertex>(place); });
  return places;
}

}  // namespace zono::sparse
