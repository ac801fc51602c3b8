#pragma once

// Building a balanced k-d tree. Since it splits at medians, neither outliers nor clusters deepen
// it. For sources in a folder common/.

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "core/math/balanced_tree.hpp"
#include "core/math/scalars.hpp"
#include "core/math/vector.hpp"
#include "core/parallel/group.hpp"

namespace zono {

struct KdCut {
  static constexpr int kKeyBits = 20;

  int axis;

  /// A coordinate within the node, and about its extent.
  double origin;
  double width;

  /// The leading bits of a float. Measured from within the node, they find a median well.
  template <class Point>
  ZONO_INLINE std::uint32_t key_of(const Point& point) const {
    const auto offset = static_cast<float>((point.select(axis) - origin) / width);
    const auto bits = std::bit_cast<std::uint32_t>(offset);
    return (bits >> 31 != 0 ? ~bits : bits | 1U << 31) >> (32 - kKeyBits);
  }
};

/// Along the axis on which a few points of a node spread most.
template <class Points>
ZONO_INLINE KdCut choose_cut(const Points& points, const std::uint32_t* rows, index_t count) {
  constexpr int kSamples = 16;
  const auto middle = points[rows[count / 2]];
  constexpr int kAxes = std::tuple_size_v<decltype(middle.entries)>;
  auto low = middle;
  auto high = middle;
  each<kSamples>([&](int k) {
    const auto point = points[rows[k * (count - 1) / (kSamples - 1)]];
    each<kAxes>([&](int axis) {
      low[axis] = lesser(low[axis], point[axis]);
      high[axis] = greater(high[axis], point[axis]);
    });
  });
  KdCut cut{0, middle[0], 0};
  each<kAxes>([&](int axis) {
    const double width = high[axis] - low[axis];
    cut = width > cut.width ? KdCut{axis, middle[axis], width} : cut;
  });
  cut.width = cut.width > 0 ? cut.width : 1;
  return cut;
}

/// Orders the rows of each of a level's nodes along its cut, by one sort of them all.
template <class Points>
void split_by_sorting(const ThisBackend& backend, const BalancedTree& tree, int level,
                      const Points& points, Array<std::uint32_t, 1>& order) {
  auto cuts = backend.allocate<KdCut>(index_t{1} << level);
  const auto choose = [=, rows = order.data(), out = cuts.data()] ZONO_ANYWHERE(index_t node) {
    const index_t first = tree.start_of(level, node);
    out[node] = choose_cut(points, rows + first, tree.start_of(level, node + 1) - first);
  };
  for_each(backend, "tree.cuts", cuts.size(), choose, 128);

  auto keys = backend.allocate<std::uint64_t>(tree.size);
  const auto label = [=, rows = order.data(), all = cuts.data(), out = keys.data()]
      ZONO_ANYWHERE(index_t i) {
        const index_t node = (((i + 1) << level) - 1) / tree.size;
        out[i] = node << KdCut::kKeyBits | all[node].key_of(points[rows[i]]);
      };
  for_each(backend, "tree.keys", tree.size, label, 8);
  sort(backend, keys, KdCut::kKeyBits + level, &order);
}

struct alignas(16) KeyQuad {
  std::array<std::uint32_t, 4> keys;
};

/// On a GPU: the same order in two launches, where a sort takes a dozen: each row counts the lesser
/// keys of its node. A node has `slots` keys, a multiple of 4, whose last bits tell them apart.
template <class Points>
void split_by_counting(const ThisBackend& backend, const BalancedTree& tree, int level, int slots,
                       const Points& points, Array<std::uint32_t, 1>& order) {
  constexpr std::uint32_t kUnused = ~0U;
  auto quads = backend.allocate<KeyQuad>((index_t{slots} << level) / 4);
  const auto label = [=, rows = order.data(), out = quads.data()] ZONO_ANYWHERE(index_t i) {
    const index_t first = tree.start_of(level, i / slots);
    const index_t count = tree.start_of(level, i / slots + 1) - first;
    const auto slot = static_cast<std::uint32_t>(i % slots);
    const KdCut cut = choose_cut(points, rows + first, count);
    out[i / 4].keys[i % 4] =
        slot < count ? cut.key_of(points[rows[first + slot]]) << (32 - KdCut::kKeyBits) | slot
                     : kUnused;
  };
  for_each(backend, "tree.keys", 4 * quads.size(), label);

  auto next = backend.allocate<std::uint32_t>(tree.size);
  const auto place = [=, rows = order.data(), all = quads.data(), out = next.data()]
      ZONO_ANYWHERE(index_t i) {
        const index_t first = tree.start_of(level, i / slots);
        if (first + i % slots < tree.start_of(level, i / slots + 1)) {
          const std::uint32_t own = all[i / 4].keys[i % 4];
          const KeyQuad* const of_node = all + i / slots * (slots / 4);
          int rank = 0;
          for (int quad = 0; quad < slots / 4; ++quad) {
            const KeyQuad others = of_node[quad];
            each<4>([&](int k) { rank += others.keys[k] < own ? 1 : 0; });
          }
          out[first + rank] = rows[first + i % slots];
        }
      };
  for_each(backend, "tree.ranks", 4 * quads.size(), place);
  order = std::move(next);
}

/// Puts the `count` least of some distinct keys first. Unlike `std::nth_element` it takes no branch
/// on a key, half of which would be mispredicted.
inline void select_least(std::span<std::uint64_t> keys, std::size_t count) {
  while (count > 0 && count < keys.size()) {
    // The median of three, but never the least key, so that neither part is empty.
    const auto [low, high] = std::minmax(keys.front(), keys.back());
    const std::uint64_t pivot = std::clamp(keys[keys.size() / 2], low + 1, high);
    std::size_t below = 0;
    for (std::uint64_t& key : keys) {
      const bool is_below = key < pivot;
      std::swap(key, keys[below]);
      below += static_cast<std::size_t>(is_below);
    }
    keys = count < below ? keys.first(below) : keys.subspan(below);
    count -= count < below ? 0 : below;
  }
}

/// On the host: splits a level's node and all below it, within one core's cache.
template <class Points>
void split_subtree(const BalancedTree& tree, int top, index_t number, const Points& points,
                   std::uint32_t* order) {
  std::vector<std::uint64_t> keys;
  for (int level = top; level < tree.depth; ++level) {
    for (index_t node = number << (level - top); node < (number + 1) << (level - top); ++node) {
      const index_t first = tree.start_of(level, node);
      std::uint32_t* const rows = order + first;
      keys.resize(tree.start_of(level, node + 1) - first);
      const KdCut cut = choose_cut(points, rows, std::ssize(keys));
      std::transform(rows, rows + keys.size(), keys.begin(), [&](std::uint32_t row) {
        return std::uint64_t{cut.key_of(points[row])} << 32 | row;
      });
      select_least(keys, tree.start_of(level + 1, 2 * node + 1) - first);
      std::ranges::transform(keys, rows,
                             [](std::uint64_t key) { return static_cast<std::uint32_t>(key); });
    }
  }
}

/// Puts the rows in `order` into the order of the tree's leaves. `points[row]` is a `Vector` of
/// doubles.
template <class Points>
void sort_into_tree(const ThisBackend& backend, const BalancedTree& tree, const Points& points,
                    Array<std::uint32_t, 1>& order) {
  constexpr index_t kMostSlots = 1 << (32 - KdCut::kKeyBits);
  constexpr index_t kMostComparisons = 1 << 29;
  constexpr index_t kMostInSubtree = 1 << 14;
  for (int level = 0; level < tree.depth; ++level) {
    const index_t slots = 4 * ceil_div(tree.size, index_t{4} << level);
    if constexpr (kThisIsGpu) {
      if (slots <= kMostSlots && slots * tree.size <= kMostComparisons) {
        split_by_counting(backend, tree, level, static_cast<int>(slots), points, order);
        continue;
      }
    } else if (slots <= kMostInSubtree) {
      const auto split = [&](index_t node) {
        split_subtree(tree, level, node, points, order.data());
      };
      for_each(backend, "tree.subtrees", index_t{1} << level, split, 64 * slots);
      return;
    }
    split_by_sorting(backend, tree, level, points, order);
  }
}

/// The boxes of the levels from `last` up to the root.
template <class Box>
struct UniteBoxes {
  static constexpr int kThreads = 256;
  using Scratch = NoScratch;

  Box* boxes;
  int last;

  ZONO_INLINE void unite(index_t node) const {
    Box box = boxes[2 * node];
    box.include(boxes[2 * node + 1]);
    boxes[node] = box;
  }

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int /*number*/, Scratch& /*scratch*/) const {
    for (int level = last; level >= 0; --level) {
      group.for_each(1 << level, [&](int k) { unite((1 << level) + k); });
      group.wait();
    }
  }
};

/// Writes each node's box. `box_of(i)` is that of the i-th point, and a box can `include` another.
template <class Box, class BoxOf>
void fit_boxes(const ThisBackend& backend, const BalancedTree& tree, Box* boxes,
               const BoxOf& box_of) {
  constexpr int kLastLevelOfGroup = 9;
  const auto fit = [=] ZONO_ANYWHERE(index_t leaf) {
    const index_t first = tree.start_of(tree.depth, leaf);
    Box box = box_of(first);
    for (index_t i = first + 1; i < tree.start_of(tree.depth, leaf + 1); ++i) {
      box.include(box_of(i));
    }
    boxes[(index_t{1} << tree.depth) + leaf] = box;
  };
  for_each(backend, "tree.leaves", index_t{1} << tree.depth, fit, 48);
  const UniteBoxes<Box> top{boxes, lesser(tree.depth - 1, kLastLevelOfGroup)};
  for (int level = tree.depth - 1; level > top.last; --level) {
    for_each(
        backend, "tree.boxes", index_t{1} << level,
        [=] ZONO_ANYWHERE(index_t k) { top.unite((index_t{1} << level) + k); }, 16);
  }
  for_each_group(backend, "tree.top", 1, top);
}

}  // namespace zono
