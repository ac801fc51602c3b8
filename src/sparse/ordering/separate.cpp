// The multilevel scheme: cut a small image of the graph, and refine the cut on the way back.

#include <algorithm>
#include <deque>
#include <utility>

#include "sparse/ordering/cut.hpp"

namespace zono::sparse {
namespace {

/// The cuts of large graphs decide most of the fill, so they get more tries.
int tries_for(std::int32_t weight) { return std::clamp(weight / 400, 1, 12); }

Cut first_cut(const CpuBackend& cpu, const Graph& graph, int tries) {
  Vertex far = 0;
  Cut best = Cut::grown_from(graph, 0, far);
  for (int i = 0; i < tries; ++i) {
    // Sweeps from the rim cross a long shape the short way.
    const auto seed = static_cast<Vertex>(i % 2 == 0 ? far : index_t{graph.size()} * i / tries);
    Cut cut = Cut::grown_from(graph, seed, far);
    cut.refine(cpu);
    if (cut.cost() < best.cost()) {
      best = std::move(cut);
    }
  }
  return best;
}

}  // namespace

PooledVector<Side> separate(const CpuBackend& cpu, const Graph& graph) {
  const std::int32_t max_weight = max_group_weight(graph);
  std::deque<Coarsening> levels;
  const auto coarsest = [&]() -> const Graph& {
    return levels.empty() ? graph : levels.back().graph;
  };
  for (bool shrinks = true; shrinks && coarsest().size() > kCoarsestSize;) {
    const Graph& fine = coarsest();
    levels.push_back(coarsen(cpu, fine, max_weight));
    shrinks = has_shrunk(fine, coarsest());
  }
  Cut cut = first_cut(cpu, coarsest(), tries_for(graph.total_weight()));
  while (!levels.empty()) {
    const PooledVector<Vertex> groups = std::move(levels.back().groups);
    levels.pop_back();
    cut = cut.projected(coarsest(), groups);
    cut.refine(cpu);
  }
  return std::move(cut).take_sides();
}

}  // namespace zono::sparse
