#pragma once

// Nested dissection. A separator cuts a set of rows into two that share no entry; it is eliminated
// after both, which are cut in their turn.

#include <cstdint>
#include <vector>

#include "core/math/portable.hpp"

namespace zono::sparse {

/// A set of rows, as their positions in the order of elimination: the left part, the right part,
/// and the separator. Any of them may be empty. In a leaf, all rows count as the separator.
struct Node {
  std::int32_t begin;
  std::int32_t middle;
  std::int32_t first_pivot;
  std::int32_t end;

  static Node leaf(std::int32_t begin, std::int32_t end) { return {begin, begin, begin, end}; }

  ZONO_INLINE int pivots() const { return end - first_pivot; }

  /// `side` is 0 for the left part and 1 for the right.
  ZONO_INLINE std::int32_t part_begin(int side) const { return side == 0 ? begin : middle; }
  ZONO_INLINE std::int32_t part_end(int side) const { return side == 0 ? middle : first_pivot; }
  ZONO_INLINE bool has_part(int side) const { return part_begin(side) < part_end(side); }
  int parts() const { return (has_part(0) ? 1 : 0) + (has_part(1) ? 1 : 0); }
};

/// The nodes by depth. The parts of one level's nodes, unless empty, are the next level's in order.
struct Tree {
  std::vector<Node> nodes;
  std::vector<index_t> level_starts = {0};

  void end_level() { level_starts.push_back(std::ssize(nodes)); }
  index_t levels() const { return std::ssize(level_starts) - 1; }
};

}  // namespace zono::sparse
