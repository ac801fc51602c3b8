// The front ends of the distances.

#include "so3/front_end.hpp"
#include "so3/pairs.hpp"

namespace zono::so3 {
namespace {

/// Calls `body(call, pairs)`.
template <Real T, class Body>
void run_on_pairs(const Context& context, Direction direction, const AnyView<const T>& p,
                  const AnyView<const T>& q, const Shape& batch, const Options& options,
                  const Body& body) {
  run_call(context, {"so3.distance", Needs::kNoWait, direction}, [&](auto& call) {
    const DeviceSymmetries<double> symmetries(call.backend(), options.convention);
    body(call, Pairs{.p = read_rotations(call, "p", p, batch, options.convention),
                     .q = read_rotations(call, "q", q, batch, options.convention),
                     .count = product(batch),
                     .symmetries = symmetries.view(),
                     .metric = options.metric});
  });
}

template <Real T>
void run_on_boxes(const Context& context, const AnyView<const T>& q, const AnyView<const T>& lower,
                  const AnyView<const T>& upper, const AnyView<T>& out, Metric metric,
                  bool is_split) {
  const Match match =
      match_rotations(is_split ? kChildDistances : kBoxDistance, shapes_of(q, lower, upper));
  match.require_results(shapes_of(out));
  const Shape batch = match.batch();
  const auto raise_reversed = [rows = Layout(joined(batch, {4})), lower_rank = lower.rank(),
                               upper_rank = upper.rank()](index_t index) {
    throw_invalid("lower[", format_indices(rows.argument_index(index, lower_rank)),
                  "] is greater than upper[",
                  format_indices(rows.argument_index(index, upper_rank)), "]");
  };
  run_call(context, {is_split ? "so3.child_distances" : "so3.box_distance", Needs::kNoWait},
           [&](auto& call) {
             const Boxes<T> boxes = {.q = read_rotations(call, "q", q, batch, {}),
                                     .lower = read_rows(call, "lower", lower, batch),
                                     .upper = read_rows(call, "upper", upper, batch),
                                     .ordered = call.check(raise_reversed),
                                     .count = product(batch),
                                     .metric = metric,
                                     .is_split = is_split};
             measure_boxes(call.backend(), boxes, call.output("out", out, Layout(out.shape())));
           });
}

}  // namespace

template <Real T>
void distance(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
              const AnyView<T>& out, const Options& options) {
  match_distance(shapes_of(p, q), options).require_results(shapes_of(out));
  const auto measure = [&](auto& call, const Pairs& pairs) {
    measure_pairs(call.backend(), pairs, call.output("out", out, Layout(out.shape())));
  };
  run_on_pairs(context, Direction::kForward, p, q, out.shape(), options, measure);
}

template <Real T>
void distance_backward(const Context& context, const AnyView<const T>& grad,
                       const AnyView<const T>& p, const AnyView<const T>& q,
                       const std::optional<AnyView<T>>& d_p, const std::optional<AnyView<T>>& d_q,
                       const Options& options) {
  require_gradient_shape<T>("d_p", d_p, p);
  require_gradient_shape<T>("d_q", d_q, q);
  require_shape("grad", grad.shape(), match_distance(shapes_of(p, q), options).shape("out"));
  const auto differentiate = [&](auto& call, const Pairs& pairs) {
    const Layout rows(joined(grad.shape(), {4}));
    pull_back(call.backend(), pairs, call.input("grad", grad, Layout(grad.shape())),
              call.output("d_p", d_p, rows), call.output("d_q", d_q, rows));
  };
  run_on_pairs(context, Direction::kBackward, p, q, grad.shape(), options, differentiate);
}

template <Real T>
void cdist(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
           const AnyView<T>& out, const Options& options) {
  match_cdist(shapes_of(p, q), options).require_results(shapes_of(out));
  const index_t rows = p.extent(0);
  const index_t columns = q.extent(0);
  run_call(context, {"so3.cdist", Needs::kNoWait}, [&](auto& call) {
    const auto& backend = call.backend();
    auto units = backend.template allocate<Quaternion<T>>(rows + columns);
    const Rotations of_rows = read_rotations(call, "p", p, {rows}, options.convention);
    const Rotations of_columns = read_rotations(call, "q", q, {columns}, options.convention);
    normalise(backend, of_rows, rows, units.data());
    normalise(backend, of_columns, columns, units.data() + rows);
    const DeviceSymmetries<T> symmetries(backend, options.convention);
    const AllPairs<T> pairs = {units.data(),      rows,          units.data() + rows, columns,
                               symmetries.view(), options.metric};
    T* const table = call.output("out", out, Layout(out.shape()));
    measure_all_pairs(backend, pairs, table);
    if (backend.is_deferred()) {
      spoil_lines(backend, of_rows, View<T, 2>(table, {rows, columns}));
      spoil_lines(backend, of_columns, View<T, 2>(table, {columns, rows}, {1, columns}));
    }
  });
}

template <Real T>
void box_distance(const Context& context, const AnyView<const T>& q, const AnyView<const T>& lower,
                  const AnyView<const T>& upper, const AnyView<T>& out, Metric metric) {
  run_on_boxes(context, q, lower, upper, out, metric, false);
}

template <Real T>
void child_distances(const Context& context, const AnyView<const T>& q,
                     const AnyView<const T>& lower, const AnyView<const T>& upper,
                     const AnyView<T>& out, Metric metric) {
  run_on_boxes(context, q, lower, upper, out, metric, true);
}

#define ZONO_INSTANTIATE(T)                                     \
  template decltype(distance<T>) distance<T>;                   \
  template decltype(distance_backward<T>) distance_backward<T>; \
  template decltype(cdist<T>) cdist<T>;                         \
  template decltype(box_distance<T>) box_distance<T>;           \
  template decltype(child_distances<T>) child_distances<T>
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::so3
