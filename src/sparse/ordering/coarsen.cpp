// Heavy-edge matching (Karypis and Kumar 1998), with the two-hop matching of LaSalle et al. (2015).

#include <algorithm>
#include <numeric>
#include <utility>

#include "sparse/ordering/graph.hpp"

namespace zono::sparse {
namespace {

/// Each vertex's mate, or the vertex itself.
using Mates = std::vector<Vertex>;

/// Returns the number of pairs.
index_t match_neighbours(const CpuBackend& cpu, const Graph& graph, std::int32_t max_weight,
                         Mates& mates) {
  index_t pairs = 0;
  for (Vertex v = 0; v < graph.size(); ++v) {
    poll_at(cpu, v);
    if (mates[v] != v) {
      continue;
    }
    Vertex best = v;
    float best_rating = 0;
    for (std::uint32_t edge = graph.starts[v]; edge < graph.starts[v + 1]; ++edge) {
      const Vertex u = graph.ends[edge];
      // Light mates are preferred, which keeps the weights even.
      const float rating =
          static_cast<float>(graph.edge_weight(edge)) / static_cast<float>(graph.weight(u));
      if (mates[u] == u && rating > best_rating &&
          graph.weight(u) <= max_weight - graph.weight(v)) {
        best = u;
        best_rating = rating;
      }
    }
    mates[v] = best;
    mates[best] = v;
    pairs += best == v ? 0 : 1;
  }
  return pairs;
}

/// Pairs vertices that have the same first neighbour, or none: the leaves of a star have no other.
void match_siblings(const Graph& graph, std::int32_t max_weight, Mates& mates) {
  std::vector<Vertex> waiting(graph.size() + 1, -1);
  for (Vertex v = 0; v < graph.size(); ++v) {
    if (mates[v] != v || graph.weight(v) > max_weight / 2) {
      continue;
    }
    Vertex& sibling = waiting[graph.neighbours(v).empty() ? graph.size() : graph.neighbours(v)[0]];
    if (sibling < 0) {
      sibling = v;
    } else {
      mates[sibling] = v;
      mates[v] = std::exchange(sibling, -1);
    }
  }
}

Coarsening contract(const CpuBackend& cpu, const Graph& fine, const Mates& mates) {
  Coarsening result{{}, std::vector<Vertex>(fine.size())};
  Vertex count = 0;
  for (Vertex v = 0; v < fine.size(); ++v) {
    result.groups[v] = mates[v] >= v ? count++ : result.groups[mates[v]];
  }
  Graph& coarse = result.graph;
  coarse.starts.reserve(count + 1);
  coarse.vertex_weights.reserve(count);
  coarse.ends.reserve(fine.ends.size());
  coarse.edge_weights.reserve(fine.ends.size());

  // One past the last edge that led to each group.
  std::vector<std::uint32_t> edge_to(count, 0);
  const auto add_edges = [&](Vertex v) {
    for (std::uint32_t edge = fine.starts[v]; edge < fine.starts[v + 1]; ++edge) {
      const Vertex group = result.groups[fine.ends[edge]];
      if (edge_to[group] > coarse.starts.back()) {
        coarse.edge_weights[edge_to[group] - 1] += fine.edge_weight(edge);
      } else if (group != result.groups[v]) {
        coarse.ends.push_back(group);
        coarse.edge_weights.push_back(fine.edge_weight(edge));
        edge_to[group] = coarse.ends.size();
      }
    }
    return fine.weight(v);
  };
  for (Vertex v = 0; v < fine.size(); ++v) {
    poll_at(cpu, v);
    if (mates[v] >= v) {
      const std::int32_t weight = add_edges(v);
      coarse.vertex_weights.push_back(mates[v] == v ? weight : weight + add_edges(mates[v]));
      coarse.starts.push_back(coarse.ends.size());
    }
  }
  return result;
}

}  // namespace

Coarsening coarsen(const CpuBackend& cpu, const Graph& graph, std::int32_t max_weight) {
  Mates mates(graph.size());
  std::iota(mates.begin(), mates.end(), 0);
  if (match_neighbours(cpu, graph, max_weight, mates) < graph.size() / 3) {
    match_siblings(graph, max_weight, mates);
  }
  return contract(cpu, graph, mates);
}

}  // namespace zono::sparse
