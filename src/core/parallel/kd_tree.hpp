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
#include "core/parallel/team.hpp"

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
    // A branch on the sign would be mispredicted half of the time.
    const auto bits = std::bit_cast<std::int32_t>(offset);
    return (static_cast<std::uint32_t>(bits ^ (bits >> 31 & INT32_MAX)) ^ 1U << 31) >>
           (32 - kKeyBits);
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

/// On a GPU: the same order in two launches, where a sort takes a dozen: a warp counts each row's
/// lesser keys in its node. A node has `slots` keys, a multiple of 4, whose last bits tell them
/// apart.
template <class Points>
void split_by_counting(const ThisBackend& backend, const BalancedTree& tree, int level, int slots,
                       const Points& points, Array<std::uint32_t, 1>& order) {
  constexpr std::uint32_t kUnused = ~0U;
  constexpr int kWarpBits = 5;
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
      ZONO_ANYWHERE(index_t thread) {
        const Team warp(thread, kWarpBits);
        const auto i = static_cast<int>(warp.item());
        const index_t first = tree.start_of(level, i / slots);
        if (first + i % slots < tree.start_of(level, i / slots + 1)) {
          const std::uint32_t own = all[i / 4].keys[i % 4];
          const KeyQuad* const of_node = all + i / slots * (slots / 4);
          std::array rank = {0};
          for (int quad = warp.rank(); quad < slots / 4; quad += warp.size()) {
            const KeyQuad others = of_node[quad];
            each<4>([&](int k) { rank[0] += others.keys[k] < own ? 1 : 0; });
          }
          warp.sum(rank);
          out[first + rank[0]] = rows[first + i % slots];
        }
      };
  for_each(backend, "tree.ranks", 4 * quads.size() << kWarpBits, place);
  order = std::move(next);
}

/// On a GPU: splits a level's node and all below it, within a block's shared memory. The nodes of a
/// level get equal shares of the slots, a power of two each, and are sorted by Batcher's network.
template <class Points>
struct SplitSubtree {
  static constexpr int kThreads = 1024;
  static constexpr int kSlotBits = 32 - KdCut::kKeyBits;
  static constexpr int kMostSlots = 1 << kSlotBits;

  /// Of a node that is split.
  static constexpr int kLeastSlots = 16;

  struct Scratch {
    std::array<std::uint32_t, kMostSlots> rows;
    std::array<std::uint32_t, kMostSlots> keys;
    std::array<KdCut, kMostSlots / kLeastSlots> cuts;
  };

  BalancedTree tree;
  int top;
  int slot_bits;
  Points points;
  std::uint32_t* order;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Scratch& scratch) const {
    const index_t first = tree.start_of(top, number);
    const auto count = static_cast<int>(tree.start_of(top, number + 1) - first);
    group.for_each(count, [&](int i) { scratch.rows[i] = order[first + i]; });
    group.wait();
    for (int level = top; level < tree.depth; ++level) {
      const auto start_of = [&](int node) {
        return static_cast<int>(tree.start_of(level, (number << (level - top)) + node) - first);
      };
      split(group, slot_bits - (level - top), start_of, scratch);
    }
    group.for_each(count, [&](int i) { order[first + i] = scratch.rows[i]; });
  }

 private:
  /// Each node has 2^bits slots.
  template <class AnyGroup, class StartOf>
  ZONO_INLINE void split(const AnyGroup& group, int bits, const StartOf& start_of,
                         Scratch& scratch) const {
    constexpr std::uint32_t kUnused = ~0U;
    auto& rows = scratch.rows;
    auto& keys = scratch.keys;
    const int slots = 1 << slot_bits;
    const auto place_of = [&](int slot) { return start_of(slot >> bits) + slot % (1 << bits); };
    const auto is_used = [&](int slot) { return place_of(slot) < start_of((slot >> bits) + 1); };

    group.for_each(slots >> bits, [&](int node) {
      const int start = start_of(node);
      scratch.cuts[node] = choose_cut(points, &rows[start], start_of(node + 1) - start);
    });
    group.wait();
    group.for_each(slots, [&](int slot) {
      const KdCut& cut = scratch.cuts[slot >> bits];
      const int place = place_of(slot);
      keys[slot] = is_used(slot) ? cut.key_of(points[rows[place]]) << kSlotBits | place : kUnused;
    });
    group.wait();
    sort_runs(group, bits, keys.data());
    group.for_each(slots, [&](int slot) {
      keys[slot] = is_used(slot) ? rows[keys[slot] % kMostSlots] : kUnused;
    });
    group.wait();
    group.for_each(slots, [&](int slot) {
      if (is_used(slot)) {
        rows[place_of(slot)] = keys[slot];
      }
    });
    group.wait();
  }

  template <class AnyGroup>
  ZONO_INLINE void sort_runs(const AnyGroup& group, int bits, std::uint32_t* keys) const {
    for (int run = 2; run <= 1 << bits; run *= 2) {
      for (int stride = run / 2; stride > 0; stride /= 2) {
        // A merge begins by comparing each key with its mirror image in the run.
        const int flip = stride == run / 2 ? run - 1 : stride;
        group.for_each(1 << (slot_bits - 1), [&](int pair) {
          const int slot = 2 * pair - (pair & (stride - 1));
          const std::uint32_t own = keys[slot];
          const std::uint32_t other = keys[slot ^ flip];
          keys[slot] = lesser(own, other);
          keys[slot ^ flip] = greater(own, other);
        });
        group.wait();
      }
    }
  }
};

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
/// doubles. The tree's leaves may hold 8 rows or more.
template <class Points>
void sort_into_tree(const ThisBackend& backend, const BalancedTree& tree, const Points& points,
                    Array<std::uint32_t, 1>& order) {
  constexpr index_t kMostInSubtree = kThisIsGpu ? SplitSubtree<Points>::kMostSlots : 1 << 14;
  for (int level = 0; level < tree.depth; ++level) {
    if (const index_t most = ceil_div(tree.size, index_t{1} << level); most <= kMostInSubtree) {
      if constexpr (kThisIsGpu) {
        // A few large subtrees would leave most of the GPU idle.
        if (most > 512 && most * tree.size <= 1 << 26) {
          split_by_counting(backend, tree, level, static_cast<int>(round_up<index_t>(most, 4)),
                            points, order);
          continue;
        }
        const SplitSubtree<Points> split{tree, level, bit_width(most - 1), points, order.data()};
        for_each_group(backend, "tree.subtrees", 1 << level, split);
      } else {
        const auto split = [&](index_t node) {
          split_subtree(tree, level, node, points, order.data());
        };
        for_each(backend, "tree.subtrees", index_t{1} << level, split, 64 * most);
      }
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
