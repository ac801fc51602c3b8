#pragma once

#include "core/math/ldl.hpp"
#include "core/parallel/this_backend.hpp"
#include "geodesic/medium.hpp"
#include "voronoi/solve.hpp"

namespace zono::geodesic {

/// Calls `body(grid, atlas)` with the grid's dimension known when compiling.
template <int d = kMinDimension, class Body>
void with_atlas(const ThisBackend& backend, const TiledGrid<>& grid, const Body& body) {
  if (grid.axes() == d) {
    body(grid.as<SmallSize<d, true>>(), backend.constant(voronoi::atlas<d>()));
  } else if constexpr (d < kMaxDimension) {
    with_atlas<d + 1>(backend, grid, body);
  }
}

/// Points past the grid need a norm too, since all threads of a block decompose together.
template <class Axes>
ZONO_INLINE Norm<Axes> norm_or_impassable(const TiledGrid<Axes>& grid, const Medium& medium,
                                          index_t problem, const Point& point) {
  return grid.contains(point) ? medium.checked_norm(grid.axes, problem, grid.index_of(point))
                              : Medium::impassable<Axes>();
}

}  // namespace zono::geodesic
