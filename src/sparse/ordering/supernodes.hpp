#pragma once

// The order of a matrix that is no grid. Rows of equal pattern become one vertex of a graph, and
// vertices of low degree are peeled off on the device. What is left, the core, goes to the host.

#include <cstdint>
#include <optional>
#include <vector>

#include "sparse/matrix/symmetric.hpp"
#include "sparse/ordering/stencil.hpp"

namespace zono::sparse {

/// The most pivots of a small supernode, which stores no update: see symbolic/small.hpp.
constexpr int kMaxSmallPivots = 16;

struct Grouping {
  /// For each row: its vertex, and its place among that one's rows.
  Array<std::uint32_t, 1> vertices;
  Array<std::uint32_t, 1> offsets;

  /// How many rows each vertex has.
  Array<std::uint32_t, 1> weights;
};

/// The vertices that are still to be eliminated, with the edges that earlier ones have added.
struct Remainder {
  /// Without a diagonal.
  Structure edges;

  /// Each one's number in the `Grouping`, and its weight.
  Array<std::uint32_t, 1> names;
  Array<std::uint32_t, 1> weights;
};

/// Runs of vertices in the order of elimination whose columns are stored as one dense panel. The
/// small ones come first, by levels; then the fronts, the deepest first.
struct Supernodes {
  Grouping grouping;

  /// The vertex of each rank.
  Array<std::uint32_t, 1> order;

  /// Together, in any order: each supernode above 32 bits, with each later vertex that it touches.
  std::vector<Array<std::uint64_t, 1>> borders{};

  /// No small supernode touches another of its level, unless the host has them in one task.
  std::vector<index_t> level_starts = {0};
  std::vector<std::uint32_t> task_starts{};

  /// So many at the start have one vertex each. The others begin at `first_ranks`.
  index_t singles = 0;
  std::vector<std::uint32_t> first_ranks{};

  /// For the fronts, counted from the last: its parent in that count, or -1. They ascend.
  std::vector<std::int32_t> parents{};
};

ZONO_INLINE std::uint64_t border_key(std::uint64_t supernode, std::uint32_t vertex) {
  return supernode << 32 | vertex;
}

/// Makes one vertex of rows whose patterns are equal or, if `merges` is false, of each row.
template <class AnyBackend>
Remainder compress(const AnyBackend& backend, const Structure& structure, bool merges,
                   Supernodes& supernodes);

/// Eliminates independent vertices of low degree, a level a round, while there are many.
template <class AnyBackend>
void peel(const AnyBackend& backend, Remainder& remainder, Supernodes& supernodes);

/// The supernodes of a band, unless that is too wide or too empty.
template <class AnyBackend>
std::optional<Supernodes> reduce_band(const AnyBackend& backend, const Structure& structure,
                                      index_t reach);

}  // namespace zono::sparse
