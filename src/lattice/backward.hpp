#pragma once

// The gradients of the filter, on either back end.

#include <optional>
#include <utility>

#include "lattice/filter.hpp"

namespace zono::lattice {

/// The gradient of a filter's result, and where to pull it back to; null where it is not wanted.
/// If the values are their own positions, `d_positions` is `d_values` and gets the sum.
template <Real T>
struct Pullback {
  Input<T> grad;
  T* d_values = nullptr;
  T* d_positions = nullptr;
  T* d_queries = nullptr;
  PositionGradient kind = PositionGradient::kExact;
};

/// `sources` are needed only for gradients of positions or queries. `recorded` is the field that
/// `apply` returned, if that was kept.
template <class AnyBackend, Real T>
void apply_backward(Call<AnyBackend>& call, const Structure<T>& lattice, const Points<T>& sources,
                    const Filter<T>& filter, const Pullback<T>& pullback,
                    const Field<T>* recorded = nullptr) {
  using Steps = GradientSteps<AnyBackend, T>;
  const AnyBackend& backend = call.backend();
  const Graph& graph = lattice.graph;
  const Check overflow = overflow_check(call);
  const bool moves_points = pullback.d_positions != nullptr || pullback.d_queries != nullptr;
  const bool is_gaussian = pullback.kind == PositionGradient::kGaussian;

  std::optional<Corners<T>> own_queries;
  if (filter.queries) {
    own_queries = find_corners(backend, graph, *filter.queries);
    prepare_splat(backend, graph, *own_queries);
  }
  const Corners<T>& queries = own_queries ? *own_queries : lattice.sources;
  const Points<T>& query_points = filter.queries ? *filter.queries : sources;
  T* const d_query_points = filter.queries ? pullback.d_queries : pullback.d_positions;

  // The gradient of the values alone needs nothing of the forward field but the filtered ones.
  Signal<T> values = filter.signal();
  Field<T> recomputed;
  const bool needs_moments = is_gaussian && d_query_points != nullptr;
  if (needs_moments || (recorded == nullptr && (moves_points || filter.normalize))) {
    values.channels = moves_points ? values.channels : 0;
    recomputed = spread(backend, graph, lattice.sources, values, Order::kForward,
                        needs_moments ? &sources : nullptr);
    recorded = nullptr;
  }
  const Field<T>& forward = recorded == nullptr ? recomputed : *recorded;

  Role<T> as_query{.corners = queries.view(),
                   .field = forward.view(),
                   .signal = {.rows = pullback.grad, .channels = filter.channels}};
  const auto query_dots = moves_points ? Steps::corner_dots(backend, as_query) : Array<T, 1>();
  Array<T, 1> factors;
  Array<T, 1> extras;
  if (filter.normalize) {
    factors = backend.template allocate<T>(query_points.count);
    extras = backend.template allocate<T>(query_points.count);
    Steps::undo_normalization(backend, as_query, values.channels, query_dots.data(), factors.data(),
                              extras.data());
    as_query.signal.factors = factors.data();
    as_query.signal.extras = extras.data();
    as_query.signal.has_extra = moves_points;
  }

  const Field<T> backward =
      spread(backend, graph, queries, as_query.signal, Order::kTransposed,
             is_gaussian && pullback.d_positions != nullptr ? &query_points : nullptr);
  const T scale = filter.normalize ? 1 : filter.scale;
  if (pullback.d_values != nullptr) {
    slice(backend, lattice.sources, backward.view(),
          Readout<T>{pullback.d_values, filter.channels, false, scale, overflow});
  }
  if (pullback.d_positions != nullptr) {
    const Role<T> as_source{
        .corners = lattice.sources.view(), .field = backward.view(), .signal = values};
    const bool accumulate = pullback.d_positions == pullback.d_values;
    Steps::position_gradient(backend, graph.geometry, sources, as_source,
                             Steps::corner_dots(backend, as_source).data(),
                             {pullback.d_positions, accumulate, scale, overflow});
  }
  if (d_query_points != nullptr) {
    const bool accumulate = !filter.queries;
    Steps::position_gradient(backend, graph.geometry, query_points, as_query, query_dots.data(),
                             {d_query_points, accumulate, scale, overflow});
  }
}

/// The counterpart of `build_and_apply`.
template <class AnyBackend, Real T>
void build_and_apply_backward(Call<AnyBackend>& call, const Points<T>& sources,
                              const Filter<T>& filter, const Pullback<T>& pullback,
                              const Tape<T>& tape) {
  if (!tape.recording) {
    apply_backward(call, build(call, sources), sources, filter, pullback);
    return;
  }
  if (tape.recording->fingerprint != fingerprint(call.backend().context(), sources, filter)) {
    throw_invalid("tape was recorded with other arguments");
  }
  apply_backward(call, tape.recording->lattice, sources, filter, pullback,
                 &tape.recording->blurred);
}

}  // namespace zono::lattice
