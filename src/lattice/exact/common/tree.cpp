#include "lattice/exact/tree.hpp"

#include <cmath>
#include <utility>

#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::lattice::exact {
namespace {

template <Real T>
ZONO_INLINE Node<T> empty_node() {
  Node<T> node{.lower = {}, .upper = {}, .top = kLeftOut<T>};
  each<kSketchAxes>([&](int axis) {
    node.lower[axis] = -kLeftOut<T>;
    node.upper[axis] = kLeftOut<T>;
  });
  return node;
}

template <Real T>
ZONO_INLINE void include(Node<T>& node, const Node<T>& other) {
  each<kSketchAxes>([&](int axis) {
    node.lower[axis] = lesser(node.lower[axis], other.lower[axis]);
    node.upper[axis] = greater(node.upper[axis], other.upper[axis]);
  });
  node.top = greater(node.top, other.top);
}

/// Sketches have been rounded, and so have those that it will be compared with.
template <Real T>
ZONO_INLINE Node<T> node_around(const T* sketch, index_t stride, T level) {
  Node<T> node{.lower = {}, .upper = {}, .top = level};
  each<kSketchAxes>([&](int axis) {
    const T at = sketch[axis * stride];
    const T slack = 2 * std::numeric_limits<T>::epsilon() * std::fabs(at);
    node.lower[axis] = at - slack;
    node.upper[axis] = at + slack;
  });
  return node;
}

}  // namespace

template <class AnyBackend, Real T>
Ordering plan_ordering(const AnyBackend& backend, const Filter<T>& filter, const Counts& counts) {
  constexpr index_t kSampleRows = 256;
  const int dimension = filter.dimension;
  auto sample = backend.template allocate<double>(kSampleRows * dimension);
  const auto draw = [=, rows = counts.items * counts.sources, positions = filter.positions.data,
                     out = sample.data()] ZONO_ANYWHERE(index_t i) {
    // Steps of the golden ratio keep clear of an image's period.
    const index_t drawn = i / dimension;
    const double turns = static_cast<double>(drawn) * std::numbers::phi;
    const auto row = static_cast<index_t>((turns - std::floor(turns)) * static_cast<double>(rows));
    const T coordinate = positions[row * dimension + i % dimension];
    out[i] = std::fabs(coordinate) <= kMaxCoordinate ? coordinate : 0;
  };
  for_each(backend, "exact.sample", sample.size(), draw);

  // A key has the item above the curve's bits, and between them a bit for the empty places.
  const SketchPlan plan = plan_sketches(to_host(backend, sample.data(), sample.size()).span(),
                                        dimension, 62 - bit_width(counts.items));
  Array<Sketch, 1> columns = to_device(backend, plan.columns);
  const Projection projection{columns.data(), dimension, plan.centre};
  return {std::move(columns), projection, plan.curve};
}

template <class AnyBackend, Real T>
Array<std::uint64_t, 1> sort_places(const AnyBackend& backend, const Ordering& ordering,
                                    const T* points, index_t items, Placement& placement) {
  const index_t places = placement.size();
  auto keys = backend.template allocate<std::uint64_t>(places);
  auto order = backend.template allocate<std::uint32_t>(places);
  const auto find_key = [=, project = ordering.projection, curve = ordering.curve,
                         rows = placement.data(), key = keys.data(), from = order.data()]
      ZONO_ANYWHERE(index_t place) {
        const std::uint64_t item = place / (places / items);
        const index_t row = rows[place];
        const std::uint64_t own = row < 0 ? std::uint64_t{1} << curve.bits
                                          : curve.key(project(points + row * project.dimension, 1));
        key[place] = item << (curve.bits + 1) | own;
        from[place] = static_cast<std::uint32_t>(place);
      };
  for_each(backend, "exact.keys", places, find_key, kSketchAxes * ordering.columns.size() + 64);
  sort(backend, keys, ordering.curve.bits + 1 + bit_width(items - 1), &order);

  auto sorted = backend.template allocate<index_t>(places);
  const auto gather = [rows = placement.data(), from = order.data(), out = sorted.data()]
      ZONO_ANYWHERE(index_t place) { out[place] = rows[from[place]]; };
  for_each(backend, "exact.reorder", places, gather, 2);
  placement = std::move(sorted);
  return keys;
}

template <class AnyBackend, Real T>
Array<std::uint32_t, 1> find_seeds(const AnyBackend& backend, index_t items,
                                   const Array<std::uint64_t, 1>& reader_keys,
                                   const Array<std::uint64_t, 1>& source_keys) {
  constexpr int kGroup = Pairs<T>::kGroup;
  auto seeds = backend.template allocate<std::uint32_t>(reader_keys.size() / kGroup);
  const auto find = [=, groups = seeds.size() / items, places = source_keys.size() / items,
                     readers = reader_keys.data(), sources = source_keys.data(), out = seeds.data()]
      ZONO_ANYWHERE(index_t group) {
        const std::uint64_t* own = sources + group / groups * places;
        // The place before is never empty.
        const index_t after = lower_bound(own, 1, places, readers[group * kGroup]);
        out[group] = static_cast<std::uint32_t>((after - 1) / Tree<T>::kLeaf);
      };
  for_each(backend, "exact.seeds", seeds.size(), find, 32);
  return seeds;
}

template <class AnyBackend, Real T>
Array<T, 1> sketch_planes(const AnyBackend& backend, const Projection& projection,
                          const Planes<T>& planes) {
  auto sketches = backend.template allocate<T>(kSketchAxes * planes.stride);
  const auto project = [=, side = planes.side(), out = sketches.data()]
      ZONO_ANYWHERE(index_t place) {
        const Sketch sketch = projection(side.coordinates + place, side.stride);
        each<kSketchAxes>(
            [&](int axis) { out[axis * side.stride + place] = static_cast<T>(sketch[axis]); });
      };
  for_each(backend, "exact.sketches", planes.places, project, kSketchAxes * projection.dimension);
  return sketches;
}

template <class AnyBackend, Real T>
Array<Node<T>, 1> build_tree(const AnyBackend& backend, const Side<T>& other, const T* sketches,
                             Pairs<T>& pairs) {
  constexpr index_t kLeaf = Tree<T>::kLeaf;
  constexpr index_t kFan = 1 << Tree<T>::kFanBits;
  Tree<T> tree;
  const index_t leaves = pairs.other_places / kLeaf;
  for (index_t count = leaves; tree.heights == 0 || count > 2; count = ceil_div(count, kFan)) {
    tree.starts[tree.heights + 1] = tree.starts[tree.heights] + count;
    ++tree.heights;
  }
  const index_t in_item = tree.starts[tree.heights];
  auto nodes = backend.template allocate<Node<T>>(pairs.items * in_item);
  Node<T>* const out = nodes.data();

  const auto bound_leaf = [=] ZONO_ANYWHERE(index_t leaf) {
    Node<T> node = empty_node<T>();
    for (index_t place = leaf * kLeaf; place < (leaf + 1) * kLeaf; ++place) {
      if (other.levels[place] > kLeftOut<T>) {
        include(node, node_around(sketches + place, other.stride, other.levels[place]));
      }
    }
    out[leaf / leaves * in_item + leaf % leaves] = node;
  };
  for_each(backend, "exact.leaves", pairs.items * leaves, bound_leaf, kLeaf * kSketchAxes);

  for (int height = 1; height < tree.heights; ++height) {
    const index_t below = tree.starts[height - 1];
    const index_t first = tree.starts[height];
    const index_t count = tree.starts[height + 1] - first;
    const auto bound_node = [=] ZONO_ANYWHERE(index_t i) {
      Node<T>* const own = out + i / count * in_item;
      const index_t eldest = below + i % count * kFan;
      Node<T> node = empty_node<T>();
      for (index_t child = eldest; child < lesser(eldest + kFan, first); ++child) {
        include(node, own[child]);
      }
      own[first + i % count] = node;
    };
    for_each(backend, "exact.nodes", pairs.items * count, bound_node, 2 * kFan * kSketchAxes);
  }
  tree.nodes = out;
  pairs.tree = tree;
  return nodes;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(plan_ordering);
ZONO_FOR_THIS_BACKEND_AND_REALS(sort_places);
ZONO_FOR_THIS_BACKEND_AND_REALS(find_seeds);
ZONO_FOR_THIS_BACKEND_AND_REALS(sketch_planes);
ZONO_FOR_THIS_BACKEND_AND_REALS(build_tree);

}  // namespace zono::lattice::exact
