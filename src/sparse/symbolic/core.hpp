#pragma once

// The host's part of an analysis: it orders the vertices that were not peeled, and finds their
// supernodes.

#include <cstdint>
#include <span>
#include <vector>

#include "sparse/ordering/graph.hpp"

namespace zono::sparse {

struct Core {
  Graph graph;

  /// Each vertex's number in the `Grouping`.
  Array<std::uint32_t, 1> names;

  /// How many supernodes come before the core's.
  index_t first_supernode;
  bool is_for_gpu;

  bool is_mostly_peeled() const { return first_supernode > graph.size(); }
};

/// What follows the peeled vertices in the fields of `Supernodes`.
struct CoreOrder {
  std::vector<std::uint32_t> order;
  Array<std::uint64_t, 1> borders;
  std::vector<index_t> level_ends;
  std::vector<std::uint32_t> first_ranks;
  std::vector<std::int32_t> parents;
};

/// By minimum degree or by dissection, on all cores. The result does not depend on their number.
CoreOrder order_core(const CpuBackend& cpu, Core core);

/// With the fill of this order of the vertices.
CoreOrder order_core(const CpuBackend& cpu, const Core& core, const PooledVector<Vertex>& order);

}  // namespace zono::sparse
