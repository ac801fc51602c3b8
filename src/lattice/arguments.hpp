#pragma once

// How the front ends read points and options.

#include <cmath>

#include "core/call/call.hpp"
#include "lattice/filter.hpp"
#include "lattice/shapes.hpp"

namespace zono::lattice {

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

}  // namespace zono::lattice
