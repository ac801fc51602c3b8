// The front end: checks shapes, and hands contiguous arguments to the filter.

#include "zono/lattice.hpp"

#include <cmath>
#include <utility>

#include "core/call/call.hpp"
#include "lattice/backward.hpp"
#include "lattice/filter.hpp"
#include "lattice/shapes.hpp"
#include "lattice/signatures.hpp"

namespace zono::lattice {
namespace {

static_assert(kGaussianFilter[1].terms[2].most == kMaxDimension);

template <class T>
Layout points_layout(const Shape& items, const AnyView<T>& view) {
  return Layout(joined(items, {view.extent(-2), view.extent(-1)}));
}

template <class AnyBackend, Real T>
Points<T> read_points(Call<AnyBackend>& call, const char* name, const AnyView<const T>& view,
                      const Shape& items) {
  return {.features = call.input(name, view, points_layout(items, view),
                                 "a coordinate must be finite and at most 1e7 in magnitude"),
          .count = product(joined(items, {view.extent(-2)})),
          .per_item = view.extent(-2),
          .dimension = static_cast<int>(view.extent(-1))};
}

/// Everything of a filter but its values.
template <class AnyBackend, Real T>
Filter<T> read_filter(Call<AnyBackend>& call, const Shapes& shapes, index_t dimension,
                      const Options<T>& options) {
  const double scale = options.scale.value_or(gaussian_scale(static_cast<int>(dimension)));
  if (!std::isfinite(scale)) {
    throw_invalid("scale must be finite, not ", scale);
  }
  Filter<T> filter{.values = {},
                   .channels = shapes.channels(),
                   .normalize = options.normalize,
                   .scale = static_cast<T>(scale)};
  if (options.queries) {
    filter.queries = read_points(call, "queries", *options.queries, shapes.items());
  }
  return filter;
}

/// Finding the queries' corners takes a count.
template <Real T>
Function method(const Options<T>& options, Direction direction) {
  return options.queries ? Function{"Lattice.filter with queries", Needs::kWaits, direction}
                         : Function{"Lattice.filter", Needs::kNoWait, direction};
}

}  // namespace

template <Real T>
void gaussian_filter(const Context& context, const AnyView<const T>& values,
                     const AnyView<const T>& positions, const AnyView<T>& out,
                     const Options<T>& options, Tape<T>* tape) {
  const Match match = match_filter(kGaussianFilter, shapes_of(values, positions, options.queries));
  match.require_results(shapes_of(out));
  const Shapes shapes(match, positions.shape());
  run_call(context, {"gaussian_filter", Needs::kWaits}, [&](auto& call) {
    const Points<T> sources = read_points(call, "positions", positions, shapes.items());
    Filter<T> filter = read_filter(call, shapes, sources.dimension, options);
    filter.values = call.input("values", values, shapes.values());
    build_and_apply(call, sources, filter, call.output("out", out, shapes.result()), tape,
                    options.position_gradient);
  });
}

template <Real T>
void gaussian_filter_backward(const Context& context, const AnyView<const T>& grad,
                              const AnyView<const T>& values, const AnyView<const T>& positions,
                              const Gradients<T>& gradients, const Options<T>& options,
                              const Tape<T>& tape) {
  const Shapes shapes(match_filter(kGaussianFilter, shapes_of(values, positions, options.queries)),
                      positions.shape());
  require_shape("grad", grad.shape(), shapes.result().shape);
  require_gradient_shape("d_values", gradients.values, std::optional(values));
  require_gradient_shape("d_positions", gradients.positions, std::optional(positions));
  require_gradient_shape("d_queries", gradients.queries, options.queries);
  run_call(context, {"gaussian_filter", Needs::kWaits, Direction::kBackward}, [&](auto& call) {
    const Points<T> sources = read_points(call, "positions", positions, shapes.items());
    Filter<T> filter = read_filter(call, shapes, sources.dimension, options);
    filter.values = call.input("values", values, shapes.values());
    const Pullback<T> pullback{
        .grad = call.input("grad", grad, shapes.result()),
        .d_values = call.output("d_values", gradients.values, shapes.values()),
        .d_positions = call.output("d_positions", gradients.positions,
                                   points_layout(shapes.items(), positions)),
        .d_queries =
            call.output("d_queries", gradients.queries,
                        points_layout(shapes.items(), options.queries.value_or(positions))),
        .kind = options.position_gradient};
    build_and_apply_backward(call, sources, filter, pullback, tape);
  });
}

template <Real T>
struct Lattice<T>::State {
  Device device;
  Shape positions;  ///< With the batch axes of the support too.
  Structure<T> structure;

  Shapes check(const Context& context, const Shape& values, const Options<T>& options) const {
    if (context.device != device) {
      throw_invalid("the lattice lies on ", device.name(), ", not on ", context.device.name());
    }
    Shapes shapes(match_filter(kFilter, shapes_of(positions, values, options.queries)), positions);
    if (product(shapes.items()) != product(without_last(positions, 2))) {
      throw_invalid("the batch axes of queries must broadcast to the lattice's, ",
                    format_shape(without_last(positions, 2)));
    }
    return shapes;
  }
};

template <Real T>
Lattice<T>::Lattice(const Context& context, const AnyView<const T>& positions,
                    const std::optional<AnyView<const T>>& support) {
  const Shape items = Match(kBuild, shapes_of(positions, support)).batch();
  run_call(context, {"Lattice"}, [&](auto& call) {
    const Points<T> sources = read_points(call, "positions", positions, items);
    std::optional<Points<T>> extra;
    if (support) {
      extra = read_points(call, "support", *support, items);
    }
    state_ = std::make_shared<const State>(
        State{context.device, points_layout(items, positions).shape, build(call, sources, extra)});
  });
}

template <Real T>
void Lattice<T>::filter(const Context& context, const AnyView<const T>& values,
                        const AnyView<T>& out, const Options<T>& options) const {
  const Shapes shapes = state_->check(context, values.shape(), options);
  require_shape("out", out.shape(), shapes.result().shape);
  run_call(context, method(options, Direction::kForward), [&](auto& call) {
    call.backend().use(state_.get());
    Filter<T> filter = read_filter(call, shapes, state_->positions.back(), options);
    filter.values = call.input("values", values, shapes.values());
    apply(call, state_->structure, filter, call.output("out", out, shapes.result()));
  });
}

template <Real T>
void Lattice<T>::filter_backward(const Context& context, const AnyView<const T>& grad,
                                 const AnyView<T>& d_values, const Options<T>& options) const {
  const Shapes shapes = state_->check(context, d_values.shape(), options);
  require_shape("grad", grad.shape(), shapes.result().shape);
  run_call(context, method(options, Direction::kBackward), [&](auto& call) {
    call.backend().use(state_.get());
    const Filter<T> filter = read_filter(call, shapes, state_->positions.back(), options);
    const Pullback<T> pullback{.grad = call.input("grad", grad, shapes.result()),
                               .d_values = call.output("d_values", d_values, shapes.values())};
    const Points<T> sources{.features = {}, .count = state_->structure.points};
    Backward(call, state_->structure, sources, filter, pullback).run();
  });
}

template <Real T>
index_t Lattice<T>::num_vertices() const {
  return state_->structure.graph.vertices;
}

template <Real T>
Device Lattice<T>::device() const {
  return state_->device;
}

#define ZONO_INSTANTIATE(T)                                                                       \
  template class Lattice<T>;                                                                      \
  template void gaussian_filter(const Context&, const AnyView<const T>&, const AnyView<const T>&, \
                                const AnyView<T>&, const Options<T>&, Tape<T>*);                  \
  template void gaussian_filter_backward(const Context&, const AnyView<const T>&,                 \
                                         const AnyView<const T>&, const AnyView<const T>&,        \
                                         const Gradients<T>&, const Options<T>&, const Tape<T>&)
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::lattice
