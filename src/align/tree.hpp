#pragma once

// A balanced k-d tree. Since it splits at medians, neither outliers nor clusters deepen it.

#include "align/box.hpp"
#include "core/call/any_width.hpp"
#include "core/math/integers.hpp"
#include "core/math/pose.hpp"
#include "core/math/scalars.hpp"

namespace zono::align {

/// A caller's points, times a power of two that keeps their squares in range.
struct Cloud {
  Reals coordinates;
  index_t size;
  double scale;

  ZONO_INLINE Vector3 operator[](index_t i) const {
    return scale * Vector3{coordinates[3 * i], coordinates[3 * i + 1], coordinates[3 * i + 2]};
  }
};

/// Number i of `kept` rows that a fixed hash picks evenly from `size`.
ZONO_INLINE std::uint32_t picked_row(index_t i, index_t size, index_t kept) {
  const index_t first = i * size / kept;
  std::uint64_t hash = (i + 1) * 0x9E3779B97F4A7C15U;
  hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U >> 32;
  return static_cast<std::uint32_t>(first + hash % ((i + 1) * size / kept - first));
}

/// The root is node 1, and node i has the children 2 i and 2 i + 1.
struct TreeView {
  index_t size;
  int depth;
  const Vector3* points;
  const Box* boxes;

  /// Where the points of a level's node start. `number` counts from the level's first node.
  ZONO_INLINE index_t start_of(int level, index_t number) const { return number * size >> level; }

  /// Calls `take(i, squared_distance)` for each point that is nearer than the root of `bound`.
  /// That returns the new bound.
  template <class Take>
  ZONO_INLINE void search(const Vector3& query, double bound, const Take& take) const {
    const std::uint32_t first_leaf = 1U << depth;
    std::uint32_t node = 1;
    // Bit k is set if the sibling of the ancestor k levels up is still to be seen.
    std::uint32_t trail = 0;
    while (true) {
      bool is_near = boxes[node].squared_gap(query) < bound;
      while (is_near && node < first_leaf) {
        const double left = boxes[2 * node].squared_gap(query);
        const double right = boxes[2 * node + 1].squared_gap(query);
        node = 2 * node + (right < left ? 1 : 0);
        trail = 2 * trail + (greater(left, right) < bound ? 1 : 0);
        is_near = lesser(left, right) < bound;
      }
      if (is_near) {
        const index_t end = start_of(depth, node - first_leaf + 1);
        for (index_t i = start_of(depth, node - first_leaf); i < end; ++i) {
          if (const double distance = squared_norm(points[i] - query); distance < bound) {
            bound = take(i, distance);
          }
        }
      }
      if (trail == 0) {
        return;
      }
      const int levels = lowest_bit(trail);
      node = (node >> levels) ^ 1;
      trail = (trail >> levels) ^ 1;
    }
  }
};

struct Tree {
  int depth;
  Array<Vector3, 1> points;
  Array<Box, 1> boxes;

  TreeView view() const { return {points.size(), depth, points.data(), boxes.data()}; }
};

/// Of all points, or of `most` that a fixed hash picks evenly from them.
template <class AnyBackend>
Tree build_tree(const AnyBackend& backend, const Cloud& cloud, index_t most);

}  // namespace zono::align
