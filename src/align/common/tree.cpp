#include "align/tree.hpp"

#include <algorithm>
#include <bit>

#include "core/math/integers.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::align {
namespace {

constexpr index_t kLeafSize = 16;

/// The leading bits of a float, which are enough to find a median well.
constexpr int kKeyBits = 20;

/// Rows of the cloud, in the order of the tree so far.
using Order = Array<std::uint32_t, 1>;

Order thin(const ThisBackend& backend, index_t size, index_t kept) {
  auto order = backend.allocate<std::uint32_t>(kept);
  const auto pick = [=, rows = order.data()]
      ZONO_ANYWHERE(index_t i) { rows[i] = picked_row(i, size, kept); };
  for_each(backend, "align.thin", kept, pick, 8);
  return order;
}

struct Cut {
  int axis;

  /// A coordinate within the node. Measured from it, a float tells the points apart.
  double origin;
};

/// Sorts the points of each node of a level along the axis on which a few of them spread most.
void split_level(const ThisBackend& backend, const Cloud& cloud, const TreeView& tree, int level,
                 Order& order) {
  constexpr int kSamples = 16;
  auto cuts = backend.allocate<Cut>(index_t{1} << level);
  const auto choose = [=, rows = order.data(), out = cuts.data()] ZONO_ANYWHERE(index_t node) {
    const index_t first = tree.start_of(level, node);
    const index_t count = tree.start_of(level, node + 1) - first;
    const Vector3 middle = cloud[rows[first + count / 2]];
    Box box{middle, middle};
    each<kSamples>([&](int k) {
      const Vector3 point = cloud[rows[first + k * (count - 1) / (kSamples - 1)]];
      box.include({point, point});
    });
    const int axis = main_axis(box.high - box.low);
    out[node] = {axis, middle.select(axis)};
  };
  for_each(backend, "align.cuts", cuts.size(), choose, 8 * kSamples);

  auto keys = backend.allocate<std::uint64_t>(tree.size);
  const auto rank = [=, rows = order.data(), all = cuts.data(), out = keys.data()]
      ZONO_ANYWHERE(index_t i) {
        const index_t node = (((i + 1) << level) - 1) / tree.size;
        const auto bits = std::bit_cast<std::uint32_t>(
            static_cast<float>(cloud[rows[i]].select(all[node].axis) - all[node].origin));
        const std::uint32_t ascending = bits >> 31 != 0 ? ~bits : bits | 1U << 31;
        out[i] = node << kKeyBits | ascending >> (32 - kKeyBits);
      };
  for_each(backend, "align.keys", tree.size, rank, 8);
  sort(backend, keys, kKeyBits + level, &order);
}

void fit_boxes(const ThisBackend& backend, Tree& tree) {
  for (int level = tree.depth; level >= 0; --level) {
    const auto fit = [=, view = tree.view(), boxes = tree.boxes.data()] ZONO_ANYWHERE(index_t k) {
      const index_t node = (index_t{1} << level) + k;
      const index_t first = view.start_of(level, k);
      Box box{view.points[first], view.points[first]};
      if (level == view.depth) {
        for (index_t i = first; i < view.start_of(level, k + 1); ++i) {
          box.include({view.points[i], view.points[i]});
        }
      } else {
        box.include(boxes[2 * node]);
        box.include(boxes[2 * node + 1]);
      }
      boxes[node] = box;
    };
    for_each(backend, "align.boxes", index_t{1} << level, fit, 3 * kLeafSize);
  }
}

}  // namespace

template <class AnyBackend>
Tree build_tree(const AnyBackend& backend, const Cloud& cloud, index_t most) {
  const index_t size = std::min(cloud.size, most);
  const int depth = bit_width((size - 1) / kLeafSize);
  Tree tree{depth, backend.template allocate<Vector3>(size),
            backend.template allocate<Box>(index_t{2} << depth)};
  Order order = thin(backend, cloud.size, size);
  for (int level = 0; level < depth; ++level) {
    split_level(backend, cloud, tree.view(), level, order);
  }
  const auto gather = [=, rows = order.data(), points = tree.points.data()]
      ZONO_ANYWHERE(index_t i) { points[i] = cloud[rows[i]]; };
  for_each(backend, "align.gather", size, gather, 8);
  fit_boxes(backend, tree);
  return tree;
}

ZONO_FOR_THIS_BACKEND(build_tree);

}  // namespace zono::align
