// A search on the host. Its time goes to a chain of loads and branches, which eight boxes at a step
// make a third as long.

#include "align/wide_tree.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

#include "align/tree.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "align/cpu/wide_tree.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::align::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "core/parallel/masks_inl.hpp"

constexpr hn::CappedTag<double, BoxBlock::kCount> kTag;
constexpr int kLanes = hn::MaxLanes(kTag);
using Doubles = hn::Vec<decltype(kTag)>;

// NOLINTBEGIN(misc-no-recursion): 2^31 points lie only ten blocks deep.

/// The squared distances to a block's boxes or a leaf's points.
template <int kCount>
struct Distances {
  alignas(64) std::array<double, kCount> squares;

  /// `step(axis, first)` leads to those from `first` on.
  template <class Step>
  HWY_INLINE void measure(const Step& step) {
    for (int first = 0; first < kCount; first += kLanes) {
      const Doubles x = step(0, first);
      const Doubles y = step(1, first);
      const Doubles z = step(2, first);
      hn::Store(hn::Add(hn::Add(hn::Mul(x, x), hn::Mul(y, y)), hn::Mul(z, z)), kTag,
                &squares[first]);
    }
  }

  /// A bit for each that is below the bound.
  HWY_INLINE std::uint32_t below(double bound) const {
    std::uint32_t bits = 0;
    for (int first = 0; first < kCount; first += kLanes) {
      bits |= bits_of(kTag, hn::Lt(hn::Load(kTag, &squares[first]), hn::Set(kTag, bound))) << first;
    }
    return bits;
  }

  /// A bit for each of the least.
  HWY_INLINE std::uint32_t least() const {
    Doubles least = hn::Load(kTag, squares.data());
    for (int first = kLanes; first < kCount; first += kLanes) {
      least = hn::Min(least, hn::Load(kTag, &squares[first]));
    }
    least = hn::MinOfLanes(kTag, least);
    std::uint32_t bits = 0;
    for (int first = 0; first < kCount; first += kLanes) {
      bits |= bits_of(kTag, hn::Eq(hn::Load(kTag, &squares[first]), least)) << first;
    }
    return bits;
  }

  /// Calls `visit(place)` for the nearest and then for the others, while they are below the bound,
  /// which it may lower.
  template <class Visit>
  HWY_INLINE void visit_below(const double& bound, const Visit& visit) const {
    std::uint32_t left = ~0U;
    for (std::uint32_t next = least() & below(bound); next != 0; next = left & below(bound)) {
      const int place = std::countr_zero(next);
      visit(place);
      left ^= 1U << place;
    }
  }
};

class Search {
 public:
  Search(const WideTree& tree, int depth, const Vector3& query, double bound, Taker take)
      : tree_(tree), first_leaf_(1U << depth), query_(query), bound_(bound), take_(take) {}

  void visit_block(std::uint32_t number) {
    const BoxBlock& block = tree_.blocks[number];
    Distances<BoxBlock::kCount> gaps;
    gaps.measure([&](int axis, int first) HWY_ATTR {
      const Doubles own = hn::Set(kTag, query_[axis]);
      const Doubles low = hn::Load(kTag, &block.low.axes[axis][first]);
      const Doubles high = hn::Load(kTag, &block.high.axes[axis][first]);
      return hn::Sub(own, hn::Min(hn::Max(own, low), high));
    });
    gaps.visit_below(bound_, [&](int place) HWY_ATTR {
      const std::uint32_t node = BoxBlock::kCount * number + place;
      node < first_leaf_ ? visit_block(node) : visit_leaf(node - first_leaf_);
    });
  }

 private:
  HWY_INLINE void visit_leaf(std::uint32_t leaf) {
    Distances<kLeafSize> distances;
    distances.measure([&](int axis, int first) HWY_ATTR {
      return hn::Sub(hn::Load(kTag, &tree_.leaves[leaf].axes[axis][first]),
                     hn::Set(kTag, query_[axis]));
    });
    distances.visit_below(
        bound_, [&](int place) HWY_ATTR { bound_ = take_(leaf, place, distances.squares[place]); });
  }

  WideTree tree_;
  std::uint32_t first_leaf_;
  Vector3 query_;
  double bound_;
  Taker take_;
};

// NOLINTEND(misc-no-recursion)

void search(const WideTree& tree, int depth, const Vector3& query, double bound, Taker take) {
  Search(tree, depth, query, bound, take).visit_block(0);
}

}  // namespace
}  // namespace zono::align::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::align {

HWY_EXPORT(search);

void widen(const CpuBackend& cpu, Tree& tree) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr Vector3 kNowhere = {kInfinity, kInfinity, kInfinity};
  const auto set = [](auto& rows, int place, const Vector3& point) {
    each<3>([&](int axis) { rows.axes[axis][place] = point[axis]; });
  };
  const BalancedTree shape = tree.shape;
  const index_t top = index_t{1} << shape.depth % BoxBlock::kLevels;
  tree.blocks = cpu.allocate<BoxBlock>(ceil_div<index_t>(shape.nodes(), BoxBlock::kCount));
  const auto fill_block = [&](index_t number) {
    BoxBlock& block = tree.blocks.data()[number];
    for (int place = 0; place < BoxBlock::kCount; ++place) {
      const index_t node = BoxBlock::kCount * number + place;
      const bool is_used = number > 0 || (node >= top && node < 2 * top);
      set(block.low, place, is_used ? tree.boxes.data()[node].low : kNowhere);
      set(block.high, place, is_used ? tree.boxes.data()[node].high : kNowhere);
    }
  };
  for_each(cpu, "align.blocks", tree.blocks.size(), fill_block, 48);

  tree.leaves = cpu.allocate<PointRows<kLeafSize>>(index_t{1} << shape.depth);
  const auto fill_leaf = [&](index_t leaf) {
    const index_t first = shape.start_of(shape.depth, leaf);
    const index_t count = shape.start_of(shape.depth, leaf + 1) - first;
    for (int place = 0; place < kLeafSize; ++place) {
      set(tree.leaves.data()[leaf], place,
          place < count ? tree.points.data()[first + place] : kNowhere);
    }
  };
  for_each(cpu, "align.leaves", tree.leaves.size(), fill_leaf, 48);
}

void search_wide(const WideTree& tree, int depth, const Vector3& query, double bound, Taker take) {
  HWY_DYNAMIC_DISPATCH(search)(tree, depth, query, bound, take);
}

}  // namespace zono::align
#endif
