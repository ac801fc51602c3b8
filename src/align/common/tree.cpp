#include "align/tree.hpp"

#include <algorithm>

#include "core/parallel/kd_tree.hpp"

namespace zono::align {

template <class AnyBackend>
Tree build_tree(const AnyBackend& backend, const Scan& scan, index_t most) {
  const auto shape = BalancedTree::of(std::min(scan.size, most), kLeafSize);
  auto order = backend.template allocate<std::uint32_t>(shape.size);
  auto unsorted = backend.template allocate<Vector3>(shape.size);
  Vector3* const picked = unsorted.data();
  const auto pick = [=, rows = order.data()] ZONO_ANYWHERE(index_t i) {
    picked[i] = scan[picked_row(i, scan.size, shape.size)];
    rows[i] = i;
  };
  for_each(backend, "align.thin", shape.size, pick, 8);
  sort_into_tree(backend, shape, picked, order);

  Tree tree{shape, backend.template allocate<Vector3>(shape.size),
            backend.template allocate<Box>(shape.nodes())};
  Vector3* const points = tree.points.data();
  const auto gather = [=, rows = order.data()]
      ZONO_ANYWHERE(index_t i) { points[i] = picked[rows[i]]; };
  for_each(backend, "align.gather", shape.size, gather, 8);
  fit_boxes(backend, shape, tree.boxes.data(),
            [=] ZONO_ANYWHERE(index_t i) { return Box{points[i], points[i]}; });
  widen(backend, tree);
  return tree;
}

ZONO_FOR_THIS_BACKEND(build_tree);

}  // namespace zono::align
