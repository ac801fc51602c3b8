#include "core/parallel/kd_tree.hpp"
#include "se3/steps.hpp"

namespace zono::se3 {
namespace {

/// Rows as points whose gaps are about their distances. A small angle is twice its chord.
template <Real T>
struct Weighted {
  const Row<T>* rows;
  double weight;

  ZONO_INLINE Vector<double, 7> operator[](index_t i) const {
    Vector<double, 7> point;
    each<3>([&](int axis) { point[axis] = rows[i].place[axis] / 2; });
    each<4>([&](int axis) { point[3 + axis] = weight * rows[i].rotation[axis]; });
    return point;
  }
};

template <Real T>
struct Box {
  Row<T> low;
  Row<T> high;

  ZONO_INLINE void include(const Box& other) {
    each<Row<T>::kAxes>([&](int axis) {
      low[axis] = lesser(low[axis], other.low[axis]);
      high[axis] = greater(high[axis], other.high[axis]);
    });
    low.number = lesser(low.number, other.low.number);
  }
};

template <Real T>
Array<Octet<T>, 1> bound_nodes(const ThisBackend& backend, const BalancedTree& tree,
                               const Row<T>* rows) {
  constexpr int kLanes = Octet<T>::kLanes;
  auto boxes = backend.allocate<Box<T>>(tree.nodes());
  fit_boxes(backend, tree, boxes.data(),
            [=] ZONO_ANYWHERE(index_t i) { return Box<T>{rows[i], rows[i]}; });
  auto octets = backend.allocate<Octet<T>>(ceil_div<index_t>(tree.nodes(), kLanes));
  const auto transpose = [in = boxes.data(), nodes = tree.nodes(), out = octets.data()]
      ZONO_ANYWHERE(index_t node) {
        const Box<T> box = in[node > 0 && node < nodes ? node : 1];
        Octet<T>& octet = out[node / kLanes];
        each<Row<T>::kAxes>([&](int axis) {
          auto& along = octet.axes[axis];
          along.bounds[Octet<T>::Axis::low(node % kLanes)] = box.low[axis];
          along.bounds[Octet<T>::Axis::high(node % kLanes)] = box.high[axis];
        });
        octet.numbers[node % kLanes] = box.low.number;
      };
  for_each(backend, "se3.octets", kLanes * octets.size(), transpose, 16);
  return octets;
}

}  // namespace

template <class AnyBackend, Real T>
void enter(const AnyBackend& backend, const Catalogue<T>& catalogue, const Arrivals& arrivals,
           Row<T>* rows) {
  const auto enter_one = [=] ZONO_ANYWHERE(index_t i) {
    const ReadPose pose = arrivals.poses.template read<T>(i);
    rows[i] = catalogue.enter(pose, catalogue.size + i);
    if (arrivals.are_saved) {
      rows[i].rotation = rounded<T, double>({pose.quaternion});
    }
  };
  for_each(backend, "se3.enter", arrivals.count, enter_one, 16 + 4 * catalogue.zone.image_count());
}

template <class AnyBackend, Real T>
PartStore<T> build_part(const AnyBackend& backend, const Array<Row<T>, 1>& rows, double weight) {
  const auto tree = BalancedTree::of(rows.size(), kLeafSize);
  auto order = backend.template allocate<std::uint32_t>(tree.size);
  for_each(backend, "se3.order", tree.size,
           [out = order.data()] ZONO_ANYWHERE(index_t i) { out[i] = i; });
  sort_into_tree(backend, tree, Weighted<T>{rows.data(), weight}, order);

  PartStore<T> part{tree, backend.template allocate<Row<T>>(tree.size + kRowsRead), {}};
  Row<T>* const sorted = part.rows.data();
  const auto gather = [=, in = rows.data(), places = order.data()]
      ZONO_ANYWHERE(index_t i) { sorted[i] = in[places[lesser(i, tree.size - 1)]]; };
  for_each(backend, "se3.gather", part.rows.size(), gather, 8);
  part.octets = bound_nodes<T>(backend, tree, sorted);
  return part;
}

template <class AnyBackend, Real T>
void save_rows(const AnyBackend& backend, const Row<T>* rows, index_t count, T* out) {
  const auto save = [=] ZONO_ANYWHERE(index_t i) {
    T* const numbers = out + index_t{7} * rows[i].number;
    each<3>([&](int axis) { numbers[axis] = rows[i].place[axis]; });
    each<4>([&](int axis) { numbers[3 + axis] = rows[i].rotation[axis]; });
  };
  for_each(backend, "se3.save", count, save, 8);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(enter);
ZONO_FOR_THIS_BACKEND_AND_REALS(build_part);
ZONO_FOR_THIS_BACKEND_AND_REALS(save_rows);

}  // namespace zono::se3
