// Coarsening by heavy edges (Karypis and Kumar 1998). Groups have more than two vertices, which
// halves the number of levels.

#include <algorithm>
#include <memory>

#include "sparse/ordering/graph.hpp"

namespace zono::sparse {
namespace {

constexpr int kNeighboursTaken = 4;
constexpr Vertex kNone = -1;

/// Gathers vertices into groups.
class Grouping {
 public:
  Grouping(const Graph& graph, std::int32_t max_weight)
      : graph_(graph),
        max_weight_(max_weight),
        groups_(graph.size(), kNone),
        next_members_(graph.size()) {}

  /// A vertex founds a group with its closest free neighbours, or joins a neighbour's. The leaves
  /// of a star can do neither once the centre's is full, so they gather among themselves.
  void place(Vertex v) {
    if (groups_[v] != kNone) {
      return;
    }
    if (const float best = best_free_rating(v); best > 0) {
      gather(v, best / 2);
    } else if (const Vertex group = lightest_neighbour(v); group != kNone && fits(v, group)) {
      join(v, group);
    } else {
      join_siblings(v);
    }
  }

  Coarsening contract(const CpuBackend& cpu) && {
    const auto count = static_cast<Vertex>(weights_.size());
    Graph coarse;
    coarse.starts.reserve(count + 1);

    // Edges within a group go to a spare place, so that the loop has no branch to mispredict.
    const auto spare = static_cast<std::uint32_t>(graph_.ends.size());
    const auto ends = std::make_unique_for_overwrite<Vertex[]>(spare + 1);
    const auto weights = std::make_unique_for_overwrite<std::uint32_t[]>(spare + 1);
    weights[spare] = 0;
    std::vector<std::uint32_t> past_edge_to(count, 0);
    std::uint32_t edges = 0;
    for (Vertex group = 0; group < count; ++group) {
      poll_at(cpu, group);
      const std::uint32_t start = edges;
      past_edge_to[group] = spare + 1;
      for (Vertex v = first_members_[group]; v != kNone; v = next_members_[v]) {
        for (std::uint32_t edge = graph_.starts[v], end = graph_.starts[v + 1]; edge < end;
             ++edge) {
          const Vertex other = groups_[graph_.ends[edge]];
          const std::uint32_t is_new = past_edge_to[other] <= start ? 1 : 0;
          weights[edges] = 0;
          edges += is_new;
          const std::uint32_t past = std::max(past_edge_to[other], edges * is_new);
          past_edge_to[other] = past;
          ends[past - 1] = other;
          weights[past - 1] += graph_.edge_weight(edge);
        }
      }
      past_edge_to[group] = 0;
      coarse.starts.push_back(edges);
    }
    coarse.ends.assign(ends.get(), ends.get() + edges);
    coarse.edge_weights.assign(weights.get(), weights.get() + edges);
    coarse.vertex_weights = std::move(weights_);
    return {std::move(coarse), std::move(groups_)};
  }

 private:
  /// Light neighbours are preferred, which keeps the weights even.
  float rating(std::uint32_t edge) const {
    return graph_.edge_weights.empty() ? 1
                                       : static_cast<float>(graph_.edge_weights[edge]) /
                                             static_cast<float>(graph_.weight(graph_.ends[edge]));
  }

  float best_free_rating(Vertex v) const {
    float best = 0;
    for (std::uint32_t edge = graph_.starts[v]; edge < graph_.starts[v + 1]; ++edge) {
      best = std::max(best, rating(edge) * static_cast<float>(groups_[graph_.ends[edge]] == kNone));
    }
    return best;
  }

  Vertex lightest_neighbour(Vertex v) const {
    Vertex best = kNone;
    for (const Vertex u : graph_.neighbours(v)) {
      best = best == kNone || weights_[groups_[u]] < weights_[best] ? groups_[u] : best;
    }
    return best;
  }

  bool fits(Vertex v, Vertex group) const {
    return graph_.weight(v) <= max_weight_ - weights_[group];
  }

  void join(Vertex v, Vertex group) {
    groups_[v] = group;
    weights_[group] += graph_.weight(v);
    next_members_[v] = first_members_[group];
    first_members_[group] = v;
  }

  Vertex found(Vertex v) {
    const auto group = static_cast<Vertex>(weights_.size());
    weights_.push_back(0);
    first_members_.push_back(kNone);
    join(v, group);
    return group;
  }

  void gather(Vertex v, float least_rating) {
    const Vertex group = found(v);
    int taken = 0;
    for (std::uint32_t edge = graph_.starts[v];
         edge < graph_.starts[v + 1] && taken < kNeighboursTaken; ++edge) {
      const Vertex u = graph_.ends[edge];
      if (groups_[u] == kNone && rating(edge) >= least_rating && fits(u, group)) {
        join(u, group);
        ++taken;
      }
    }
  }

  /// Siblings have the same first neighbour, or none.
  void join_siblings(Vertex v) {
    sibling_groups_.resize(graph_.size() + 1, kNone);
    const auto neighbours = graph_.neighbours(v);
    Vertex& group = sibling_groups_[neighbours.empty() ? graph_.size() : neighbours[0]];
    if (group != kNone && fits(v, group)) {
      join(v, group);
    } else {
      group = found(v);
    }
  }

  const Graph& graph_;
  std::int32_t max_weight_;

  /// For each vertex.
  std::vector<Vertex> groups_;
  std::vector<Vertex> next_members_;
  std::vector<Vertex> sibling_groups_;

  /// For each group.
  std::vector<Vertex> first_members_;
  std::vector<std::int32_t> weights_;
};

}  // namespace

Coarsening coarsen(const CpuBackend& cpu, const Graph& graph, std::int32_t max_weight) {
  Grouping grouping(graph, max_weight);
  for (Vertex v = 0; v < graph.size(); ++v) {
    poll_at(cpu, v);
    grouping.place(v);
  }
  return std::move(grouping).contract(cpu);
}

}  // namespace zono::sparse
