// Coarsening by heavy edges (Karypis and Kumar 1998). Groups have more than two vertices, which
// halves the number of levels.

#include <algorithm>
#include <numeric>

#include "core/math/integers.hpp"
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
    // Each task has a table of all groups, so there are only a few.
    constexpr index_t kMostTasks = 32;
    constexpr index_t kLeastGroupsPerTask = 2048;
    const index_t count = std::ssize(weights_);
    const index_t grain = std::max(ceil_div(count, kMostTasks), kLeastGroupsPerTask);
    Graph coarse{cpu.allocate<std::uint32_t>(count + 1), {}};
    std::uint32_t* const starts = coarse.starts.data();
    std::vector<Edges> of_tasks(ceil_div(count, grain));
    cpu.parallel_for(count, grain, [&](index_t begin, index_t end) {
      of_tasks[begin / grain] = merge_edges(cpu, begin, end, starts);
    });
    starts[count] = 0;
    std::exclusive_scan(starts, starts + count + 1, starts, 0U);
    coarse.ends = cpu.allocate<Vertex>(starts[count]);
    coarse.edge_weights = cpu.allocate<std::uint32_t>(starts[count]);
    cpu.parallel_for(count, grain, [&](index_t begin, index_t end) {
      const Edges& edges = of_tasks[begin / grain];
      const std::uint32_t size = starts[end] - starts[begin];
      std::copy_n(edges.ends.data(), size, coarse.ends.data() + starts[begin]);
      std::copy_n(edges.weights.data(), size, coarse.edge_weights.data() + starts[begin]);
    });
    coarse.vertex_weights = std::move(weights_);
    return {std::move(coarse), std::move(groups_)};
  }

 private:
  struct Edges {
    Array<Vertex, 1> ends;
    Array<std::uint32_t, 1> weights;
  };

  /// The edges of a range of groups. Notes in `degrees` how many each has.
  Edges merge_edges(const CpuBackend& cpu, index_t first, index_t end,
                    std::uint32_t* degrees) const {
    // Edges within a group go to a spare place, so that the loop has no branch to mispredict.
    const std::uint32_t spare = std::reduce(&degrees_[first], degrees_.data() + end);
    Edges merged{cpu.allocate<Vertex>(spare + 1), cpu.allocate<std::uint32_t>(spare + 1)};
    Vertex* const ends = merged.ends.data();
    std::uint32_t* const weights = merged.weights.data();
    weights[spare] = 0;
    auto table = zeros<std::uint32_t>(cpu, std::ssize(weights_));
    std::uint32_t* const past_edge_to = table.data();
    std::uint32_t edges = 0;
    for (index_t group = first; group < end; ++group) {
      poll_at(cpu, group);
      const std::uint32_t start = edges;
      past_edge_to[group] = spare + 1;
      for (Vertex v = first_members_[group]; v != kNone; v = next_members_[v]) {
        for (const Vertex& u : graph_.neighbours(v)) {
          const Vertex other = groups_[u];
          const std::uint32_t is_new = past_edge_to[other] <= start ? 1 : 0;
          weights[edges] = 0;
          edges += is_new;
          const std::uint32_t past = std::max(past_edge_to[other], edges * is_new);
          past_edge_to[other] = past;
          ends[past - 1] = other;
          weights[past - 1] += graph_.edge_weight(u);
        }
      }
      past_edge_to[group] = 0;
      degrees[group] = edges - start;
    }
    return merged;
  }

  /// Light neighbours are preferred, which keeps the weights even.
  float rating(const Vertex& neighbour) const {
    return graph_.vertex_weights.empty() ? 1
                                         : static_cast<float>(graph_.edge_weight(neighbour)) /
                                               static_cast<float>(graph_.weight(neighbour));
  }

  float best_free_rating(Vertex v) const {
    float best = 0;
    for (const Vertex& u : graph_.neighbours(v)) {
      best = std::max(best, rating(u) * static_cast<float>(groups_[u] == kNone));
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
    degrees_[group] += graph_.neighbours(v).size();
    next_members_[v] = first_members_[group];
    first_members_[group] = v;
  }

  Vertex found(Vertex v) {
    const auto group = static_cast<Vertex>(weights_.size());
    weights_.push_back(0);
    degrees_.push_back(0);
    first_members_.push_back(kNone);
    join(v, group);
    return group;
  }

  void gather(Vertex v, float least_rating) {
    const Vertex group = found(v);
    int taken = 0;
    for (const Vertex& u : graph_.neighbours(v)) {
      if (groups_[u] == kNone && rating(u) >= least_rating && fits(u, group)) {
        join(u, group);
        if (++taken == kNeighboursTaken) {
          return;
        }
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
  PooledVector<Vertex> groups_;
  PooledVector<Vertex> next_members_;
  PooledVector<Vertex> sibling_groups_;

  /// For each group.
  PooledVector<Vertex> first_members_;
  PooledVector<std::int32_t> weights_;
  std::vector<std::uint32_t> degrees_;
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
