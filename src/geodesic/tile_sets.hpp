#pragma once

// Sets of a grid's tiles.

#include "geodesic/news.hpp"

namespace zono::geodesic {

/// By tile: 1 if it is in the set, and else 0.
using TileMarks = Array<std::uint32_t, 1>;

/// In whole points, and no more than the grid has.
inline Reach at_least(const TiledGrid<>& grid, const Position<>& points) {
  Reach reach{};
  grid.axes.each([&](int axis) {
    reach.along[axis] = static_cast<std::uint32_t>(
        points[axis] < grid.extents[axis] ? points[axis] + 1 : grid.extents[axis]);
  });
  return reach;
}

/// Marks the tiles within so many `points` of one that is marked.
template <class AnyBackend>
TileMarks dilated(const AnyBackend& backend, const TiledGrid<>& grid, const TileMarks& marks,
                  const Position<>& points);

enum class SetOperation : std::uint8_t { kUnion, kIntersection, kDifference };

template <class AnyBackend>
TileMarks combined(const AnyBackend& backend, SetOperation operation, const TileMarks& first,
                   const TileMarks& second);

/// Waits, for their number.
template <class AnyBackend>
Array<std::uint32_t, 1> list_marked(const AnyBackend& backend, const TileMarks& marks);

}  // namespace zono::geodesic
