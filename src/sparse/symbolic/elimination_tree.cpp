#include "sparse/symbolic/elimination_tree.hpp"

#include <algorithm>
#include <utility>

#include "core/math/atomics.hpp"

namespace zono::sparse {
namespace {

constexpr Vertex kNone = -1;

/// Liu's algorithm (1986): a vertex adopts the roots of its earlier neighbours' subtrees.
PooledVector<Vertex> find_parents(const CpuBackend& cpu, const Graph& graph,
                                  const PooledVector<Vertex>& order, std::span<const Node> leaves) {
  const PooledVector<Vertex> places = inverse_of(cpu, order);
  PooledVector<Vertex> parents(order.size(), kNone);
  PooledVector<Vertex> ancestors(order.size(), kNone);
  const auto adopt = [&](Vertex begin, Vertex end) {
    for (Vertex place = begin; place < end; ++place) {
      poll_at(cpu, place);
      for (const Vertex u : graph.neighbours(order[place])) {
        for (Vertex climber = places[u]; climber < place;) {
          const Vertex next = std::exchange(ancestors[climber], place);
          parents[climber] = next == kNone ? place : parents[climber];
          climber = next == kNone ? place : next;
        }
      }
    }
  };
  cpu.parallel_for(std::ssize(leaves), 1,
                   [&](index_t i, index_t /*end*/) { adopt(leaves[i].begin, leaves[i].end); });
  Vertex done = 0;
  for (const Node& leaf : leaves) {
    adopt(std::exchange(done, leaf.end), leaf.begin);
  }
  adopt(done, graph.size());
  return parents;
}

/// Gives each subtree a range of places, from the roots down.
EliminationTree in_postorder(const CpuBackend& cpu, const PooledVector<Vertex>& order,
                             const PooledVector<Vertex>& parents) {
  const auto count = static_cast<Vertex>(order.size());
  PooledVector<std::int32_t> sizes(count, 1);
  PooledVector<Vertex> largest(count, kNone);
  for (Vertex v = 0; v < count; ++v) {
    if (const Vertex parent = parents[v]; parent != kNone) {
      sizes[parent] += sizes[v];
      largest[parent] =
          largest[parent] == kNone || sizes[v] >= sizes[largest[parent]] ? v : largest[parent];
    }
  }
  EliminationTree tree{PooledVector<Vertex>(count), PooledVector<Vertex>(count),
                       PooledVector<Vertex>(count), PooledVector<std::int32_t>(count),
                       PooledVector<std::uint32_t>(count)};
  PooledVector<Vertex> places(count);
  PooledVector<Vertex> ends(count);  // Of the range that is left for the smaller children.
  Vertex end_of_roots = count;
  for (Vertex v = count - 1; v >= 0; --v) {
    const Vertex parent = parents[v];
    if (parent != kNone && largest[parent] == v) {
      places[v] = places[parent] - 1;
    } else {
      Vertex& end = parent == kNone ? end_of_roots : ends[parent];
      places[v] = end - 1;
      end -= sizes[v];
    }
    ends[v] = places[v] - (largest[v] == kNone ? 0 : sizes[largest[v]]);
  }
  const auto move = [&](index_t v) {
    tree.order[places[v]] = order[v];
    tree.places[order[v]] = places[v];
    tree.parents[places[v]] = parents[v] == kNone ? kNone : places[parents[v]];
    tree.subtree_sizes[places[v]] = sizes[v];
  };
  for_each(cpu, "sparse.postorder", count, move, 4);
  return tree;
}

/// A row has entries on the paths from its earlier neighbours up to itself. Add its weight at each
/// neighbour, and take it away where that one's path joins the last, and at the row itself. The sum
/// over a subtree then counts the rows whose paths leave it (Gilbert, Ng and Peyton 1994).
void count_borders(const CpuBackend& cpu, const Graph& graph, EliminationTree& tree) {
  // The last place of the chain of largest children through each. A path crosses few such chains.
  PooledVector<Vertex> tops(graph.size());
  for (Vertex place = graph.size() - 1; place >= 0; --place) {
    tops[place] = tree.parents[place] == place + 1 ? tops[place + 1] : place;
  }
  const auto common_ancestor = [&](Vertex earlier, Vertex later) {
    while (tops[earlier] < later) {
      earlier = tree.parents[tops[earlier]];
    }
    return std::max(earlier, later);
  };
  const auto count_row = [&](Vertex row, PooledVector<Vertex>& neighbours) {
    const Vertex v = tree.order[row];
    neighbours.clear();
    for (const Vertex u : graph.neighbours(v)) {
      if (tree.places[u] < row) {
        neighbours.push_back(tree.places[u]);
      }
    }
    std::ranges::sort(neighbours);
    const auto weight = static_cast<std::uint32_t>(graph.weight(v));
    for (std::size_t i = 0; i < neighbours.size(); ++i) {
      const Vertex joint = i == 0 ? row : common_ancestor(neighbours[i - 1], neighbours[i]);
      if (joint != neighbours[i]) {
        atomic_add(tree.borders[neighbours[i]], weight);
        atomic_add(tree.borders[joint], -weight);
      }
    }
  };
  cpu.parallel_for(graph.size(), vertices_per_task(graph), [&](index_t begin, index_t end) {
    PooledVector<Vertex> neighbours;
    for (index_t row = begin; row < end; ++row) {
      count_row(static_cast<Vertex>(row), neighbours);
    }
  });
  for (Vertex place = 0; place < graph.size(); ++place) {
    const double border = tree.borders[place];
    const double pivots = graph.weight(tree.order[place]);
    tree.entries += pivots * ((pivots + 1) / 2 + border);
    tree.flops += pivots * (pivots * pivots / 3 + (pivots + border) * border);
    if (tree.parents[place] != kNone) {
      tree.borders[tree.parents[place]] += tree.borders[place];
    }
  }
}

}  // namespace

EliminationTree elimination_tree(const CpuBackend& cpu, const Graph& graph,
                                 const PooledVector<Vertex>& order, std::span<const Node> leaves) {
  EliminationTree tree = in_postorder(cpu, order, find_parents(cpu, graph, order, leaves));
  count_borders(cpu, graph, tree);
  return tree;
}

}  // namespace zono::sparse
