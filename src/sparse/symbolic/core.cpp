#include "sparse/symbolic/core.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "sparse/ordering/dissect.hpp"
#include "sparse/ordering/minimum_degree.hpp"
#include "sparse/ordering/supernodes.hpp"
#include "sparse/symbolic/amalgamate.hpp"

namespace zono::sparse {
namespace {

/// Up to this size, trying minimum degree first costs little.
constexpr Vertex kSmallGraph = 4096;

/// A device does so many operations in the time that a dissection spends on an edge.
constexpr double kFlopsPerEdgeOnGpu = 4e5;
constexpr double kFlopsPerEdgeOnHost = 1e4;

constexpr int kShallowOnGpu = 12;

struct Candidate {
  EliminationTree tree;
  Partition partition;
};

/// `order` may lack the last vertices.
Candidate evaluate(const CpuBackend& cpu, const Core& core, PooledVector<Vertex> order,
                   std::span<const Node> leaves = {}) {
  const auto ordered = static_cast<Vertex>(order.size());
  order.resize(core.graph.size());
  std::iota(order.begin() + ordered, order.end(), ordered);
  EliminationTree tree = elimination_tree(cpu, core.graph, order, leaves);
  Partition partition = amalgamate(core.graph, tree, core.is_for_gpu, core.is_mostly_peeled());
  return {std::move(tree), std::move(partition)};
}

PooledVector<Vertex> first_vertices(Vertex count) {
  PooledVector<Vertex> vertices(count);
  std::iota(vertices.begin(), vertices.end(), 0);
  return vertices;
}

Candidate by_minimum_degree(const CpuBackend& cpu, const Core& core, const Graph& sparse) {
  PooledVector<Vertex> order = first_vertices(sparse.size());
  order_by_minimum_degree(cpu, sparse, first_vertices(sparse.size()), 0, order);
  return evaluate(cpu, core, std::move(order));
}

/// Cuts take longer than minimum degree. But that makes deep trees, which cost a GPU more than a
/// few thousand small cuts.
Vertex leaf_size_for(const Core& core, const Graph& graph) {
  return core.is_for_gpu ? std::clamp(graph.size() / 400, 12, 1200) : 2048;
}

/// Dissection may store more than minimum degree only on a GPU, for a shallower tree.
Candidate better_of(const Core& core, Candidate greedy, Candidate dissected) {
  const double most_entries = 1.8 * greedy.tree.entries + 8.0 * core.graph.total_weight();
  const double allowance = core.is_for_gpu && dissected.partition.depth < greedy.partition.depth
                               ? 1e10 + greedy.tree.flops
                               : 0;
  const bool is_better = dissected.partition.entries <= most_entries &&
                         dissected.tree.flops < greedy.tree.flops + allowance;
  return is_better ? std::move(dissected) : std::move(greedy);
}

/// `sparse` is the graph of the core's first vertices, which are not dense.
Candidate choose_order(const CpuBackend& cpu, const Core& core, const Graph& sparse, Vertex width) {
  const Vertex leaf_size = leaf_size_for(core, sparse);
  const auto edges = static_cast<double>(sparse.ends.size() + sparse.size());
  // Where a separator is no more than a vertex's neighbours, as in a band, cuts can triple the
  // fill. Only a GPU may still gain from their shallow tree.
  const double thin = 2 * edges / std::max<Vertex>(sparse.size(), 1);
  if (width <= thin && !core.is_for_gpu) {
    return by_minimum_degree(cpu, core, sparse);
  }
  // A wide traversal, as among hubs, promises no small separators.
  if (sparse.size() <= kSmallGraph || width > sparse.size() / 4) {
    Candidate greedy = by_minimum_degree(cpu, core, sparse);
    const double affordable = edges * (core.is_for_gpu ? kFlopsPerEdgeOnGpu : kFlopsPerEdgeOnHost);
    const bool is_deep = core.is_for_gpu && greedy.partition.depth > kShallowOnGpu;
    const bool is_small = sparse.size() <= kSmallGraph;
    const bool may_gain = is_small ? is_deep || greedy.tree.flops > affordable
                                   : width < sparse.size() / 2 && greedy.tree.flops > affordable;
    if (!may_gain) {
      return greedy;
    }
    Dissection dissection = dissect(cpu, sparse, {std::min(leaf_size, sparse.size() / 8 + 8)});
    return better_of(core, std::move(greedy),
                     evaluate(cpu, core, std::move(dissection.order), dissection.leaves));
  }
  Dissection dissection = dissect(cpu, sparse, {leaf_size, 0.15});
  const double separator = dissection.tree.nodes[0].pivots();
  Candidate dissected = evaluate(cpu, core, std::move(dissection.order), dissection.leaves);
  if (separator > thin) {
    return dissected;
  }
  return better_of(core, by_minimum_degree(cpu, core, sparse), std::move(dissected));
}

/// A row lies in the border of each supernode on the paths from its earlier neighbours to its own.
Array<std::uint64_t, 1> list_borders(const CpuBackend& cpu, const Core& core,
                                     const Candidate& chosen) {
  // Each task has a mark for every supernode, so there are only a few.
  constexpr index_t kMostTasks = 64;
  const auto& [tree, partition] = chosen;
  const Graph& graph = core.graph;
  const index_t grain = std::max(vertices_per_task(graph), graph.size() / kMostTasks + 1);
  std::vector<std::vector<std::uint64_t>> of_tasks(ceil_div<index_t>(graph.size(), grain));
  cpu.parallel_for(graph.size(), grain, [&](index_t begin, index_t end) {
    std::vector<std::uint64_t>& keys = of_tasks[begin / grain];
    PooledVector<Vertex> last_rows(partition.parents.size(), -1);
    for (auto row = static_cast<Vertex>(begin); row < end; ++row) {
      poll_at(cpu, row);
      const Vertex v = tree.order[row];
      const std::int32_t own = partition.supernodes[row];
      for (const Vertex u : graph.neighbours(v)) {
        for (std::int32_t node = partition.supernodes[tree.places[u]];
             node < own && last_rows[node] != row; node = partition.parents[node]) {
          last_rows[node] = row;
          keys.push_back(border_key(core.first_supernode + node, core.names.data()[v]));
        }
      }
    }
  });
  std::vector<index_t> starts = {0};
  for (const auto& keys : of_tasks) {
    starts.push_back(starts.back() + std::ssize(keys));
  }
  auto all = cpu.allocate<std::uint64_t>(starts.back());
  cpu.parallel_for(std::ssize(of_tasks), 1, [&](index_t task, index_t /*end*/) {
    std::ranges::copy(of_tasks[task], all.data() + starts[task]);
  });
  return all;
}

CoreOrder written_out(const CpuBackend& cpu, const Core& core, const Candidate& chosen) {
  const auto& [tree, partition] = chosen;
  const auto count = static_cast<std::int32_t>(partition.parents.size());
  CoreOrder result{std::vector<std::uint32_t>(tree.order.size()),
                   list_borders(cpu, core, chosen),
                   {},
                   std::vector<std::uint32_t>(count),
                   {}};
  for (const std::int32_t node : partition.supernodes) {
    ++result.first_ranks[node];
  }
  std::exclusive_scan(result.first_ranks.begin(), result.first_ranks.end(),
                      result.first_ranks.begin(), static_cast<std::uint32_t>(core.first_supernode));
  std::vector<std::uint32_t> next = result.first_ranks;
  for (std::size_t place = 0; place < tree.order.size(); ++place) {
    result.order[next[partition.supernodes[place]]++ - core.first_supernode] =
        core.names.data()[tree.order[place]];
  }
  for (const index_t end : std::span(partition.level_starts).subspan(1)) {
    result.level_ends.push_back(core.first_supernode + end);
  }
  for (std::int32_t node = count - 1; node >= partition.level_starts.back(); --node) {
    result.parents.push_back(partition.parents[node] < 0 ? -1
                                                         : count - 1 - partition.parents[node]);
  }
  return result;
}

}  // namespace

CoreOrder order_core(const CpuBackend& cpu, Core core) {
  const Traversal traversal = breadth_first(cpu, core.graph);
  core.graph = induced(cpu, core.graph, traversal.order);
  auto names = cpu.allocate<std::uint32_t>(core.names.size());
  for_each(cpu, "sparse.rename", names.size(),
           [&](index_t v) { names.data()[v] = core.names.data()[traversal.order[v]]; });
  core.names = std::move(names);
  std::optional<Graph> sparse;
  if (traversal.sparse < core.graph.size()) {
    sparse = induced(cpu, core.graph, first_vertices(traversal.sparse));
  }
  return written_out(cpu, core,
                     choose_order(cpu, core, sparse ? *sparse : core.graph, traversal.width));
}

CoreOrder order_core(const CpuBackend& cpu, const Core& core, const PooledVector<Vertex>& order) {
  return written_out(cpu, core, evaluate(cpu, core, order));
}

}  // namespace zono::sparse
