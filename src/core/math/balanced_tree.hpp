#pragma once

// A binary tree that halves its points at each level, and so needs no pointers.

#include <array>
#include <cstdint>

#include "core/math/integers.hpp"

namespace zono {

/// The root is node 1, and node i has the children 2 i and 2 i + 1.
struct BalancedTree {
  index_t size = 0;
  int depth = 0;

  static BalancedTree of(index_t points, index_t most_in_leaf) {
    return {points, bit_width((points - 1) / most_in_leaf)};
  }

  /// With the unused node 0.
  index_t nodes() const { return index_t{2} << depth; }

  /// Where the points of a level's node start. `number` counts from the level's first node.
  ZONO_INLINE index_t start_of(int level, index_t number) const { return number * size >> level; }

  /// Calls `scan(begin, end)` for the points of each leaf that `is_wanted(gap_to(node))`, as all
  /// its ancestors are. The child with the lesser gap goes first.
  template <class Gap, class Wanted, class Scan>
  ZONO_INLINE void search(const Gap& gap_to, const Wanted& is_wanted, const Scan& scan) const {
    const std::uint32_t first_leaf = 1U << depth;
    std::uint32_t node = 1;
    // Bit k is set if the sibling of the ancestor k levels up is still to be seen.
    std::uint32_t trail = 0;
    while (true) {
      bool is_near = is_wanted(gap_to(node));
      while (is_near && node < first_leaf) {
        const auto left = gap_to(2 * node);
        const auto right = gap_to(2 * node + 1);
        const bool goes_right = right < left;
        node = 2 * node + (goes_right ? 1 : 0);
        trail = 2 * trail + (is_wanted(goes_right ? left : right) ? 1 : 0);
        is_near = is_wanted(goes_right ? right : left);
      }
      if (is_near) {
        scan(start_of(depth, node - first_leaf), start_of(depth, node - first_leaf + 1));
      }
      if (trail == 0) {
        return;
      }
      const int levels = lowest_bit(trail);
      node = (node >> levels) ^ 1;
      trail = (trail >> levels) ^ 1;
    }
  }

  /// An octet is the nodes 8 n to 8 n + 7, which lie three levels below the node n. But the first
  /// has the top three levels, of which only one leads to the leaves in such steps.
  ZONO_INLINE bool is_in_octet(std::uint32_t octet, int lane) const {
    return octet != 0 || lane >> depth % 3 == 1;
  }

  /// A search that takes three levels at a step. `gaps_to(octet)` measures its nodes, and
  /// `take_nearest(octet, gaps)` strikes out one that is wanted and returns its lane, or else -1.
  template <class Gaps, class Take, class Scan>
  ZONO_INLINE void search_by_octets(const Gaps& gaps_to, const Take& take_nearest,
                                    const Scan& scan) const {
    constexpr int kMostSteps = 10;
    const std::uint32_t first_leaf = 1U << depth;
    std::uint32_t octet = 0;
    auto gaps = gaps_to(octet);
    std::array<decltype(gaps), kMostSteps> above;
    int steps = 0;

    // Returns 0 after the last. As a loop of its own, it lets a GPU's threads scan together.
    const auto next_leaf = [&]() -> std::uint32_t {
      while (true) {
        int lane = take_nearest(octet, gaps);
        for (; lane < 0 && steps > 0; lane = take_nearest(octet, gaps)) {
          gaps = above[--steps];
          octet /= 8;
        }
        const std::uint32_t node = lane < 0 ? 0 : 8 * octet + lane;
        if (node == 0 || node >= first_leaf) {
          return node;
        }
        above[steps++] = gaps;
        octet = node;
        gaps = gaps_to(octet);
      }
    };
    while (const std::uint32_t node = next_leaf()) {
      scan(start_of(depth, node - first_leaf), start_of(depth, node - first_leaf + 1));
    }
  }
};

}  // namespace zono
