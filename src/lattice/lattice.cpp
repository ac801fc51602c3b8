// The front end of a lattice that is kept.

#include "zono/lattice.hpp"

#include <utility>

#include "core/call/call.hpp"
#include "lattice/arguments.hpp"
#include "lattice/backward.hpp"
#include "lattice/filter.hpp"
#include "lattice/shapes.hpp"
#include "lattice/signatures.hpp"

namespace zono::lattice {
namespace {

static_assert(kBuild[0].terms[2].most == kMaxDimension);

/// Finding the queries' corners takes a count.
template <Real T>
Function method(const Options<T>& options, Direction direction) {
  return options.queries ? Function{"Lattice.filter with queries", Needs::kWaits, direction}
                         : Function{"Lattice.filter", Needs::kNoWait, direction};
}

}  // namespace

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

template class Lattice<float>;
template class Lattice<double>;

}  // namespace zono::lattice
