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

  /// Added to, for each axis. It needs a filter without queries.
  double* d_log_sigmas = nullptr;
};

/// Memory for the slopes of one set of points; none if their gradient is not wanted.
template <Real T>
class SlopeArrays {
 public:
  SlopeArrays(const Backend& backend, const Corners<T>& corners, bool is_wanted, bool is_gaussian)
      : heights_(backend.allocate<T>(is_wanted ? corners.entries() : 0)),
        moments_(backend.allocate<T>(is_wanted && is_gaussian ? corners.entries() : 0)) {}

  Slopes<T> view(bool accumulate = false) { return {heights_.data(), moments_.data(), accumulate}; }

 private:
  Array<T, 1> heights_;
  Array<T, 1> moments_;
};

/// Pulls a gradient back through the queries' slice, and then through the sources' splat.
template <class AnyBackend, Real T>
class Backward {
 public:
  /// Of `sources`, gradients of values need only the count.
  Backward(Call<AnyBackend>& call, const Structure<T>& lattice, const Points<T>& sources,
           const Filter<T>& filter, const Pullback<T>& pullback)
      : backend_(call.backend()),
        lattice_(lattice),
        sources_(sources),
        filter_(filter),
        pullback_(pullback),
        overflow_(overflow_check(call)) {
    if (filter.queries) {
      own_queries_ = find_corners(backend_, lattice.graph, *filter.queries);
      prepare_splat(backend_, lattice.graph, *own_queries_);
    }
  }

  /// `recorded` is the field that `apply` returned, if that was kept.
  void run(const Field<T>* recorded = nullptr) {
    T* const d_readers = filter_.queries ? pullback_.d_queries : pullback_.d_positions;
    SlopeArrays<T> query_slopes(backend_, queries(), moves_points(), needs_moments(d_readers));
    const Signal<T> grad = through_slice(recorded, query_slopes.view());
    if (pullback_.d_queries != nullptr) {
      write_gradient(*filter_.queries, queries(), query_slopes.view(), pullback_.d_queries);
    }

    const Field<T> field = spread(backend_, lattice_.graph, queries(), grad, Order::kTransposed,
                                  needs_moments(pullback_.d_positions) ? &query_points() : nullptr);
    if (pullback_.d_values != nullptr) {
      slice(backend_, lattice_.sources, field.view(),
            Readout<T>{pullback_.d_values, filter_.channels, false, scale(), overflow_});
    }
    if (pullback_.d_positions != nullptr || stretches()) {
      // Without queries, a point adds its slopes as a source to those that it has as a reader.
      SlopeArrays<T> own(backend_, lattice_.sources, filter_.queries.has_value(), is_gaussian());
      const Slopes<T> slopes = filter_.queries ? own.view() : query_slopes.view(true);
      const Role<T> role{lattice_.sources.view(), field.view(), filter_.signal(),
                         extra_column(filter_.signal())};
      measure_slopes(backend_, role, {}, slopes);
      if (pullback_.d_positions != nullptr) {
        write_gradient(sources_, lattice_.sources, slopes, pullback_.d_positions);
      }
      if (stretches()) {
        add_sigma_gradient(backend_, lattice_.graph.geometry, sources_, lattice_.sources, slopes,
                           scale(), pullback_.d_log_sigmas);
      }
    }
  }

 private:
  bool is_gaussian() const { return pullback_.kind == PositionGradient::kGaussian; }
  bool stretches() const { return pullback_.d_log_sigmas != nullptr; }
  bool needs_moments(const T* d_points) const {
    return stretches() || (is_gaussian() && d_points != nullptr);
  }
  bool moves_points() const {
    return pullback_.d_positions != nullptr || pullback_.d_queries != nullptr || stretches();
  }
  const Corners<T>& queries() const { return own_queries_ ? *own_queries_ : lattice_.sources; }
  const Points<T>& query_points() const { return filter_.queries ? *filter_.queries : sources_; }
  T scale() const { return filter_.normalize ? 1 : filter_.scale; }

  static int extra_column(const Signal<T>& values) {
    return values.has_extra ? values.plain_from(0) : -1;
  }

  /// Measures the queries' slopes, and returns the gradient of the filter before normalising.
  Signal<T> through_slice(const Field<T>* forward, const Slopes<T>& slopes) {
    Signal<T> grad{.rows = pullback_.grad, .channels = filter_.channels};
    if (!moves_points() && !filter_.normalize) {
      return grad;
    }
    Signal<T> values = filter_.signal();
    Field<T> recomputed;
    if (forward == nullptr || (slopes.moments != nullptr && forward->planes() == 1)) {
      // The gradient of the values alone needs nothing but the filtered ones.
      values.channels = moves_points() ? values.channels : 0;
      recomputed = spread(backend_, lattice_.graph, lattice_.sources, values, Order::kForward,
                          slopes.moments != nullptr ? &sources_ : nullptr);
      forward = &recomputed;
    }
    if (filter_.normalize) {
      factors_ = backend_.template allocate<T>(query_points().count);
      extras_ = backend_.template allocate<T>(query_points().count);
    }
    const Role<T> role{queries().view(), forward->view(), grad, extra_column(values)};
    measure_slopes(backend_, role, {factors_.data(), extras_.data()}, slopes);
    grad.has_extra = filter_.normalize && moves_points();
    grad.factors = factors_.data();
    grad.extras = extras_.data();
    return grad;
  }

  void write_gradient(const Points<T>& points, const Corners<T>& corners, Slopes<T> slopes,
                      T* out) const {
    slopes.moments = is_gaussian() ? slopes.moments : nullptr;
    const PositionOutput<T> output{out, out == pullback_.d_values, scale(), overflow_};
    position_gradient(backend_, lattice_.graph.geometry, points, corners, slopes, output);
  }

  const AnyBackend& backend_;
  const Structure<T>& lattice_;
  const Points<T>& sources_;
  const Filter<T>& filter_;
  const Pullback<T>& pullback_;
  Check overflow_;
  std::optional<Corners<T>> own_queries_;
  Array<T, 1> factors_;
  Array<T, 1> extras_;
};

/// The counterpart of `build_and_apply`.
template <class AnyBackend, Real T>
void build_and_apply_backward(Call<AnyBackend>& call, const Points<T>& sources,
                              const Filter<T>& filter, const Pullback<T>& pullback,
                              const Tape<T>& tape) {
  if (!tape.recording) {
    const Structure<T> lattice = build(call, sources);
    Backward(call, lattice, sources, filter, pullback).run();
    return;
  }
  tape.recording->require_same(call.backend().context(), sources, filter);
  Backward(call, tape.recording->lattice, sources, filter, pullback).run(&tape.recording->blurred);
}

}  // namespace zono::lattice
