#pragma once

#include "geodesic/tile_sets.hpp"

namespace zono::geodesic {

/// The tiles that a limit may take in.
struct Within {
  TileMarks marks;

  /// Those in which a value is given, in any problem.
  TileMarks starts;

  /// No term is longer, in points along each axis.
  Position<> reaches;

  /// The longest time along one.
  double step;

  /// At most the least value that is given.
  double start;
};

/// The tiles that a front may reach within `limit` from those that have `news`, in any problem, and
/// `hops` terms farther. Checks the whole medium, and waits once or twice.
template <class AnyBackend>
Within tiles_within(const AnyBackend& backend, const Medium& medium, index_t problems,
                    const News& news, double limit, int hops);

/// Marks the tiles at the grid's edge that are near enough to a start to hold a seed.
template <class AnyBackend>
TileMarks tiles_of_edge_seeds(const AnyBackend& backend, const TiledGrid<>& grid,
                              const Within& within);

/// Marks the tiles with a start, or with one of the `values` up to `most`.
template <class AnyBackend>
TileMarks tiles_up_to(const AnyBackend& backend, const TiledGrid<>& grid, const Within& within,
                      const Region& region, const Array<double, 1>& values, double most);

}  // namespace zono::geodesic
