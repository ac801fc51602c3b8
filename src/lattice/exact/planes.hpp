#pragma once

// Between the callers' rows and the planes that sweeps read.

#include <functional>

#include "lattice/exact/filter.hpp"

namespace zono::lattice::exact {

/// Which row lies at each place; -1 where none does.
using Placement = Array<index_t, 1>;

/// The numbers of one side.
template <Real T>
struct Planes {
  const index_t* rows = nullptr;
  index_t places = 0;
  index_t stride = 0;
  const T* coordinates = nullptr;  ///< Perhaps those of the other side.
  Array<T, 2> own_coordinates;
  Array<T, 1> levels;
  Array<T, 2> channels;

  Side<T> side() const { return {coordinates, levels.data(), channels.data(), stride}; }
};

/// A filter's points at their places. Sources have their values as channels, and then ones.
template <Real T>
struct Sides {
  Planes<T> sources;
  Planes<T> readers;
};

/// Checks all numbers. `limits` bound the coordinates, or else `kMaxCoordinate`. Without queries,
/// the readers lie where the sources do.
template <class AnyBackend, Real T>
Sides<T> arrange(const AnyBackend& backend, const Filter<T>& filter, const Placement& of_sources,
                 const Placement& of_readers, const T* limits);

/// How points find each other.
template <Real T>
struct Neighbourhood {
  /// Runs a sweep, whose `out` it sets. The results are (outputs, own.stride).
  std::function<Array<double, 1>(Sweep<T>)> run;

  const T* scales = nullptr;
  int window_axes = 0;
};

template <class AnyBackend, Real T>
void reach(const AnyBackend& backend, const Goal<T>& goal, const Filter<T>& filter, Sides<T>& sides,
           const Neighbourhood<T>& neighbourhood);

}  // namespace zono::lattice::exact
