#pragma once

// The filter as splat, blur and slice, on either back end.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "core/call/call.hpp"
#include "lattice/build.hpp"
#include "lattice/steps.hpp"
#include "lattice/unreached.hpp"
#include "zono/lattice.hpp"

namespace zono::lattice {

/// One application of a lattice.
template <Real T>
struct Filter {
  Input<T> values;
  index_t channels = 0;
  bool normalize = true;
  T scale = 1;
  std::optional<Points<T>> queries{};

  /// If not null, gets K 1 at each query.
  T* masses = nullptr;

  Signal<T> signal() const {
    return {.rows = values, .channels = channels, .has_extra = normalize};
  }
};

/// What tells one call's arguments from another's, as far as memory safety goes.
template <Real T>
Shape fingerprint(const Context& context, const Points<T>& sources, const Filter<T>& filter) {
  return {context.device.cuda_index(),
          sources.count,
          sources.dimension,
          filter.channels,
          filter.normalize,
          filter.queries ? filter.queries->count : -1};
}

template <Real T>
struct Recording {
  Shape fingerprint;
  Structure<T> lattice;
  Field<T> blurred;

  /// Those that the exact filter has served.
  Unreached unreached{};

  void require_same(const Context& context, const Points<T>& sources,
                    const Filter<T>& filter) const {
    if (fingerprint != lattice::fingerprint(context, sources, filter)) {
      throw_invalid("tape was recorded with other arguments");
    }
  }
};

/// Finite input can still sum to more than its type holds. Ask for this after the inputs' checks.
template <class AnyBackend>
Check overflow_check(Call<AnyBackend>& call) {
  if (call.backend().context().asynchronous) {
    return {};  // In training, loss scaling looks for the overflow in the result.
  }
  return call.check([](index_t /*index*/) {
    throw_invalid("the result is not finite: the values are too large for their type");
  });
}

/// The passes do not commute, so the transposed filter runs them backwards.
enum class Order : std::uint8_t { kForward, kTransposed };

template <class AnyBackend, Real T>
Field<T> blur_along_all_axes(const AnyBackend& backend, const Graph& graph, Field<T> field,
                             Order order) {
  const int dimension = graph.geometry.dimension;
  Field<T> other(backend, field.rows(), field.width(), field.planes());
  for (int step = 0; step <= dimension; ++step) {
    const int axis = order == Order::kForward ? step : dimension - step;
    BlurPass<T> pass{.ahead = graph.ahead.data() + axis * graph.rows(),
                     .behind = graph.behind.data() + axis * graph.rows(),
                     .from = std::as_const(field).view(),
                     .to = other.view(),
                     .rows = graph.rows(),
                     .starts_at_end = step % 2 == 0,
                     .drift = {}};
    std::array<double, kMaxCorners> unit{};
    unit[axis] = 0.5 * Geometry::kInverseOverTranspose;
    const auto half_step =
        graph.geometry.pull_back(SmallSize<kMaxCorners, false>(dimension + 1), unit);
    for (int plane = 1; plane < field.planes(); ++plane) {
      pass.drift[plane] = static_cast<T>(half_step[plane - 1]);
    }
    blur(backend, pass);
    std::swap(field, other);
  }
  return field;
}

/// Given the points as `moments_of`, it adds a plane of moments for each axis.
template <class AnyBackend, Real T>
Field<T> splatted(const AnyBackend& backend, const Graph& graph, const Corners<T>& corners,
                  const Signal<T>& signal, const Points<T>* moments_of) {
  Field<T> field(backend, graph.rows(), signal.width(),
                 moments_of == nullptr ? 1 : corners.per_point);
  Array<T, 1> weights;
  if (moments_of != nullptr) {
    weights = weigh_moments(backend, graph.geometry, *moments_of, corners);
  }
  splat(backend, corners, signal, std::as_const(weights).data(), field);
  return field;
}

/// Splats and blurs.
template <class AnyBackend, Real T>
Field<T> spread(const AnyBackend& backend, const Graph& graph, const Corners<T>& corners,
                const Signal<T>& signal, Order order, const Points<T>* moments_of = nullptr) {
  return blur_along_all_axes(backend, graph, splatted(backend, graph, corners, signal, moments_of),
                             order);
}

/// Writes the result to `out`, and returns the blurred field that it was read from.
template <class AnyBackend, Real T>
Field<T> apply(Call<AnyBackend>& call, const Structure<T>& lattice, const Filter<T>& filter, T* out,
               const Points<T>* moments_of = nullptr) {
  const AnyBackend& backend = call.backend();
  std::optional<Corners<T>> queries;
  if (filter.queries) {
    queries = find_corners(backend, lattice.graph, *filter.queries);
  }
  Signal<T> signal = filter.signal();
  signal.has_extra |= filter.masses != nullptr;
  Field<T> field = splatted(backend, lattice.graph, lattice.sources, signal, moments_of);
  call.close_checks();
  Field<T> blurred = blur_along_all_axes(backend, lattice.graph, std::move(field), Order::kForward);
  const Readout<T> readout{.out = out,
                           .channels = filter.channels,
                           .normalize = filter.normalize,
                           .scale = filter.scale,
                           .overflow = overflow_check(call)};
  const Corners<T>& readers = queries ? *queries : lattice.sources;
  slice(backend, readers, std::as_const(blurred).view(), readout);
  if (filter.masses != nullptr) {
    slice_column(backend, readers, std::as_const(blurred).view().from_column(signal.plain_from(0)),
                 filter.masses);
  }
  return blurred;
}

/// A recording for the Gaussian gradient gets the moments too, which spares filtering the values
/// twice.
template <class AnyBackend, Real T>
Recording<T> build_and_apply(Call<AnyBackend>& call, const Points<T>& sources,
                             const Filter<T>& filter, T* out, bool records_moments = false) {
  Structure<T> lattice = build(call, sources);
  Field<T> blurred = apply(call, lattice, filter, out, records_moments ? &sources : nullptr);
  return {fingerprint(call.backend().context(), sources, filter), std::move(lattice),
          std::move(blurred)};
}

template <Real T>
void keep(Recording<T> recording, Tape<T>* tape) {
  if (tape != nullptr) {
    tape->recording = std::make_shared<const Recording<T>>(std::move(recording));
  }
}

}  // namespace zono::lattice
