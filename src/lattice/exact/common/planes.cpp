#include "lattice/exact/planes.hpp"

#include <cmath>

#include "core/parallel/this_backend.hpp"

namespace zono::lattice::exact {
namespace {

/// Vectors read past the last place, and planes a power of two apart would share the cache's sets.
template <Real T>
Planes<T> new_planes(const ThisBackend& backend, const Placement& placement, int dimension,
                     index_t channels) {
  constexpr index_t kMargin = 32;
  const index_t stride = (round_up(placement.size(), kMargin) + kMargin) | kMargin;
  Planes<T> planes{.rows = placement.data(),
                   .places = placement.size(),
                   .stride = stride,
                   .own_coordinates = {backend.context(), {dimension, stride}},
                   .levels = backend.allocate<T>(stride),
                   .channels = {backend.context(), {channels, stride}}};
  planes.coordinates = planes.own_coordinates.data();
  return planes;
}

/// Copies a row to a place, or zeros for the row -1 and for bad numbers.
template <Real T>
struct Transposer {
  Input<T> from;
  index_t width;
  T* to;
  index_t stride;

  /// Returns whether each number is within `limit(column)`.
  template <class Limit>
  ZONO_INLINE bool copy(index_t row, index_t place, const Limit& limit) const {
    bool is_good = true;
    for (index_t column = 0; column < width; ++column) {
      const T number = row < 0 ? 0 : from.data[row * width + column];
      const bool is_within = std::fabs(number) <= limit(column);
      if (!is_within) {
        from.check.fail(row * width + column);
      }
      is_good &= is_within;
      to[column * stride + place] = is_within ? number : 0;
    }
    return is_good;
  }
};

template <Real T>
struct CoordinateLimit {
  const T* limits;

  ZONO_INLINE T operator()(index_t axis) const {
    return limits == nullptr ? static_cast<T>(kMaxCoordinate) : limits[axis];
  }
};

template <Real T>
void fill_sources(const ThisBackend& backend, const Filter<T>& filter, const T* limits,
                  Planes<T>& planes) {
  const index_t stride = planes.stride;
  const Transposer<T> positions{filter.positions, filter.dimension, planes.own_coordinates.data(),
                                stride};
  const Transposer<T> values{filter.values, filter.channels, planes.channels.data(), stride};
  const Input<T> weights = filter.weights.value_or(Input<T>());
  const auto fill = [=, rows = planes.rows, places = planes.places, levels = planes.levels.data(),
                     guides_itself = filter.guides_itself] ZONO_ANYWHERE(index_t place) {
    const index_t row = place < places ? rows[place] : -1;
    T weight = row < 0 ? 0 : 1;
    if (row >= 0 && weights.data != nullptr) {
      weight = weights.data[row];
    }
    bool is_good = weight >= 0 && std::isfinite(weight);
    if (!is_good) {
      weights.check.fail(row);
      weight = 1;
    }
    const index_t of_values = weight > 0 ? row : -1;
    is_good &= positions.copy(guides_itself ? of_values : row, place, CoordinateLimit<T>{limits});
    is_good &= values.copy(of_values, place, [](index_t) { return std::numeric_limits<T>::max(); });
    // A deferred call shows what a bad number has reached.
    values.to[values.width * stride + place] = is_good ? 1 : kNan<T>;
    levels[place] = weight == 1 || !is_good ? 0 : std::log2(weight);
  };
  for_each(backend, "exact.sources", stride, fill, filter.dimension + filter.channels);
}

template <Real T>
void fill_readers(const ThisBackend& backend, const Filter<T>& filter, Planes<T>& planes) {
  const Transposer<T> queries{filter.queries.value_or(Input<T>()), planes.own_coordinates.extent(0),
                              planes.own_coordinates.data(), planes.stride};
  const T* presence = filter.weights && filter.guides_itself ? filter.weights->data : nullptr;
  const auto fill = [=, rows = planes.rows, places = planes.places, levels = planes.levels.data(),
                     chosen = filter.readers] ZONO_ANYWHERE(index_t place) {
    const index_t row = place < places ? rows[place] : -1;
    queries.copy(row, place, CoordinateLimit<T>{nullptr});
    const bool reads = row >= 0 && chosen.has(row) && (presence == nullptr || presence[row] != 0);
    levels[place] = reads ? 0 : kLeftOut<T>;
  };
  for_each(backend, "exact.readers", planes.stride, fill, queries.width + 1);
}

}  // namespace

template <class AnyBackend, Real T>
Sides<T> arrange(const AnyBackend& backend, const Filter<T>& filter, const Placement& of_sources,
                 const Placement& of_readers, const T* limits) {
  Sides<T> sides{new_planes<T>(backend, of_sources, filter.dimension, filter.channels + 1),
                 new_planes<T>(backend, of_readers, filter.queries ? filter.dimension : 0, 0)};
  fill_sources(backend, filter, limits, sides.sources);
  fill_readers(backend, filter, sides.readers);
  if (!filter.queries) {
    sides.readers.coordinates = sides.sources.coordinates;
  }
  return sides;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(arrange);

}  // namespace zono::lattice::exact
