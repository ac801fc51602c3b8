#pragma once

#include "geodesic/grid.hpp"
#include "voronoi/segment.hpp"

namespace zono::geodesic {

/// Whether the segment from `from` to `from + offset`, both in the grid, touches the closed unit
/// cube of a wall.
template <class Axes>
ZONO_INLINE bool touches_wall(const TiledGrid<Axes>& grid, const bool* is_wall, const Point& from,
                              const Point& offset) {
  return voronoi::any_touched(grid.axes, from, offset,
                              [&](const Point& point) { return is_wall[grid.slot_of(point)]; });
}

}  // namespace zono::geodesic
