#pragma once

#include <cstdint>
#include <vector>

#include "sparse/symbolic/elimination_tree.hpp"

namespace zono::sparse {

/// An elimination tree cut into supernodes, which are numbered as in `Supernodes`.
struct Partition {
  /// The supernode at each place of the tree.
  PooledVector<std::int32_t> supernodes;

  /// Each supernode's parent, or -1.
  PooledVector<std::int32_t> parents;

  /// Of the small ones.
  std::vector<index_t> level_starts;

  /// Padding included.
  double entries = 0;

  /// The most supernodes on a path to a root.
  int depth = 0;
};

/// Merges children into their parents where a few stored zeros cost less than a supernode of their
/// own (Ashcraft and Grimes 1989), and decides which are small.
Partition amalgamate(const Graph& graph, const EliminationTree& tree, bool is_for_gpu,
                     bool is_peeled);

}  // namespace zono::sparse
