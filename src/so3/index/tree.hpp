#pragma once

// The structure for clustered rows: a binary radix tree over their Morton codes, with tight boxes.

#include <array>
#include <cstdint>

#include "so3/box.hpp"
#include "so3/index/probe.hpp"

namespace zono::so3 {

/// Marks a link as that to a leaf.
constexpr std::uint32_t kLeafBit = 1U << 31;

/// Holds what a search needs to know of its two children.
template <Real T>
struct Node {
  std::array<Box<T>, 2> boxes;
  std::array<std::uint32_t, 2> links;

  /// With these a search among many equal rows need not look at them all.
  std::array<std::uint32_t, 2> least_numbers;
};

template <Real T>
struct Tree {
  /// The first has the root as its first child. Node i parts the leaves i - 1 and i.
  const Node<T>* nodes;

  /// Where each leaf's rows start, and the last one's end.
  const std::uint32_t* starts;
};

/// Never more than the squared gap to a row in the box, rounding included.
template <Real T>
ZONO_INLINE T squared_gap(const Box<T>& box, const Quaternion<T>& centre) {
  return squared_gap(box.clamped(centre), centre);
}

/// Depth first, and the nearer child first.
template <Real T, class Collector>
class TreeWalk {
 public:
  ZONO_INLINE TreeWalk(const Tree<T>& tree, Probe<T, Collector>& probe)
      : tree_(tree), probe_(probe) {}

  ZONO_INLINE void run(const Rows<T>& rows) {
    const Node<T>& top = tree_.nodes[0];
    std::array<Waiting, kMaxDepth> stack;
    int depth = 0;
    stack[depth++] = {top.links[0], squared_gap(top.boxes[0], probe_.centre())};
    while (depth > 0) {
      const Waiting next = stack[--depth];
      std::uint32_t link = next.square <= probe_.collector().bound() ? next.link : kNowhere;
      while ((link & kLeafBit) == 0) {
        link = descend(tree_.nodes[link], stack.data(), depth);
      }
      if (link != kNowhere) {
        probe_.scan(rows, tree_.starts[link - kLeafBit], tree_.starts[link - kLeafBit + 1]);
      }
    }
  }

 private:
  /// Equal codes are parted by the bits of their places.
  static constexpr int kMaxDepth = kMortonBits + 32;
  static constexpr std::uint32_t kNowhere = ~0U;

  struct Waiting {
    std::uint32_t link;
    T square;
  };

  ZONO_INLINE std::uint32_t descend(const Node<T> node, Waiting* stack, int& depth) const {
    std::array<Waiting, 2> children;
    each<2>([&](int side) {
      const T square = squared_gap(node.boxes[side], probe_.centre());
      const bool is_wanted = probe_.collector().wants(square, node.least_numbers[side]);
      children[side] = {is_wanted ? node.links[side] : kNowhere, is_wanted ? square : T{9}};
    });
    const bool is_second_nearer = children[1].square < children[0].square;
    const Waiting farther = is_second_nearer ? children[0] : children[1];
    if (farther.link != kNowhere) {
      stack[depth++] = farther;
    }
    return is_second_nearer ? children[1].link : children[0].link;
  }

  const Tree<T>& tree_;
  Probe<T, Collector>& probe_;
};

/// Begins with the sign that rows near the centre mostly have.
template <Real T, class Collector>
ZONO_INLINE void search(const Tree<T>& tree, const Rows<T>& rows, Probe<T, Collector>& probe) {
  if (component(probe.centre(), chart_of(probe.centre())) < 0) {
    probe.flip();
  }
  ZONO_NO_UNROLL
  for (int turn = 0; turn < 2; ++turn) {
    if (is_in_reach_of_any_chart(probe.centre(), probe.reach())) {
      TreeWalk(tree, probe).run(rows);
    }
    probe.flip();
  }
}

}  // namespace zono::so3
