#pragma once

// Between the caller's row-major arrays and the solvers' slots.

#include "geodesic/graph.hpp"

namespace zono::geodesic {

/// By slot: the points past the grid, of infinite cost, or where `walls`, if not null, is true.
template <class AnyBackend>
Array<bool, 1> mark_walls(const AnyBackend& backend, const Terrain& terrain, const bool* walls);

struct Sources {
  index_t count;
  Input<std::int64_t> indices;
  Check on_wall;

  /// Null for zeros.
  Input<double> values;
};

/// By slot: infinite but at the sources. One that is given twice takes the lower value.
template <class AnyBackend>
Array<double, 1> place_sources(const AnyBackend& backend, const Terrain& terrain,
                               const Sources& sources);

/// Leaves in `arrivals` the `given` values that they do not undercut, and infinity elsewhere.
template <class AnyBackend>
void keep_unbeaten(const AnyBackend& backend, const Array<double, 1>& given, double* arrivals);

/// Lowers `values` to the `given` ones. Waits, to tell whether any fell.
template <class AnyBackend>
bool restore_sources(const AnyBackend& backend, const Array<double, 1>& given, double* values);

/// Fails `unreached` if a point that is no wall has no value, and `overflow` if one is too large.
template <class AnyBackend>
void write_distance(const AnyBackend& backend, const Terrain& terrain, const double* values,
                    RealOutput out, Check unreached, Check overflow);

/// Returns the distance by slot, and makes walls of the points where it is infinite.
template <class AnyBackend>
Array<double, 1> read_distance(const AnyBackend& backend, const TiledGrid<>& grid, Reals distance,
                               Check check, bool* is_wall);

}  // namespace zono::geodesic
