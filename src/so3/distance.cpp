// The front ends of the distances.

#include "so3/front_end.hpp"
#include "so3/pairs.hpp"
#include "so3/pose_matrices.hpp"

namespace zono::so3 {
namespace {

void require_compatible(const Options& options) {
  if (options.metric == Metric::kPseudoSigned && options.convention.symmetry.members().size() > 1) {
    throw_invalid("the metric 'pseudo_signed' takes no symmetry");
  }
}

/// The batch that `so_far` and another argument broadcast to.
Shape broadcast_with(const Shape& so_far, const char* name, const Shape& shape) {
  const std::optional<Shape> both = broadcast(so_far, batch_of(name, shape));
  if (!both) {
    throw_invalid(name, " has shape ", format_shape(shape), ", which does not broadcast with ",
                  format_shape(joined(so_far, {4})));
  }
  return *both;
}

/// Calls `body(call, pairs, batch)`, where `result` is the shape of the distances.
template <Real T, class Body>
void run_on_pairs(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
                  Direction direction, const Shape& result, const Options& options,
                  const Body& body) {
  require_compatible(options);
  const Shape batch = broadcast_with(batch_of("p", p.shape()), "q", q.shape());
  require_shape(direction == Direction::kForward ? "out" : "grad", result, batch);
  run_call(context, direction, [&](auto& call) {
    const DeviceGroup group(call.backend(), members_of<double>(options.convention));
    body(call, Pairs{.p = read_rotations(call, "p", p, batch, options.convention),
                     .q = read_rotations(call, "q", q, batch, options.convention),
                     .count = product(batch),
                     .group = group.view(),
                     .metric = options.metric});
  });
}

template <Real T>
void run_on_boxes(const Context& context, const AnyView<const T>& q, const AnyView<const T>& lower,
                  const AnyView<const T>& upper, const AnyView<T>& out, Metric metric,
                  bool is_split) {
  refuse_pose_matrices(context, "q", q);
  refuse_pose_matrices(context, "lower", lower);
  refuse_pose_matrices(context, "upper", upper);
  const Shape batch = broadcast_with(
      broadcast_with(batch_of("q", q.shape()), "lower", lower.shape()), "upper", upper.shape());
  require_shape("out", out.shape(), is_split ? joined(batch, {16}) : batch);
  const Layout rows(joined(batch, {4}));
  const auto raise_reversed = [&](index_t index) {
    throw_invalid("lower[", format_indices(rows.argument_index(index, lower.rank())),
                  "] is greater than upper[",
                  format_indices(rows.argument_index(index, upper.rank())), "]");
  };
  run_call(context, [&](auto& call) {
    const Boxes<T> boxes = {.q = read_rotations(call, "q", q, batch, {}),
                            .lower = call.input("lower", lower, rows),
                            .upper = call.input("upper", upper, rows),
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
  refuse_pose_matrices(context, "p", p);
  refuse_pose_matrices(context, "q", q);
  run_on_pairs(context, p, q, Direction::kForward, out.shape(), options,
               [&](auto& call, const Pairs& pairs) {
                 measure_pairs(call.backend(), pairs, call.output("out", out, Layout(out.shape())));
               });
}

template <Real T>
void distance_backward(const Context& context, const AnyView<const T>& grad,
                       const AnyView<const T>& p, const AnyView<const T>& q,
                       const std::optional<AnyView<T>>& d_p, const std::optional<AnyView<T>>& d_q,
                       const Options& options) {
  require_gradient_shape<T>("d_p", d_p, p);
  require_gradient_shape<T>("d_q", d_q, q);
  run_on_pairs(context, p, q, Direction::kBackward, grad.shape(), options,
               [&](auto& call, const Pairs& pairs) {
                 const Layout rows(joined(grad.shape(), {4}));
                 pull_back(call.backend(), pairs, call.input("grad", grad, Layout(grad.shape())),
                           call.output("d_p", d_p, rows), call.output("d_q", d_q, rows));
               });
}

template <Real T>
void cdist(const Context& context, const AnyView<const T>& p, const AnyView<const T>& q,
           const AnyView<T>& out, const Options& options) {
  require_compatible(options);
  refuse_pose_matrices(context, "p", p);
  refuse_pose_matrices(context, "q", q);
  const index_t rows = rows_of("p", p.shape());
  const index_t columns = rows_of("q", q.shape());
  require_shape("out", out.shape(), {rows, columns});
  run_call(context, [&](auto& call) {
    const auto& backend = call.backend();
    auto units = backend.template allocate<Quaternion<T>>(rows + columns);
    normalise(backend, read_rotations(call, "p", p, {rows}, options.convention), rows,
              units.data());
    normalise(backend, read_rotations(call, "q", q, {columns}, options.convention), columns,
              units.data() + rows);
    const DeviceGroup group(backend, members_of<T>(options.convention));
    const AllPairs<T> pairs = {units.data(), rows,         units.data() + rows,
                               columns,      group.view(), options.metric};
    measure_all_pairs(backend, pairs, call.output("out", out, Layout(out.shape())));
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
