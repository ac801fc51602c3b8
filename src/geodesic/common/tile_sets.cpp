#include "geodesic/tile_sets.hpp"

#include <utility>

#include "core/parallel/select.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::geodesic {

template <class AnyBackend>
TileMarks dilated(const AnyBackend& backend, const TiledGrid<>& grid, const TileMarks& marks,
                  const Position<>& points) {
  const Reach reach = at_least(grid, points);
  TileMarks result;
  for (int axis = 0; axis < grid.axes(); ++axis) {
    Reach line{};
    line.along[axis] = reach.along[axis];
    auto wider = backend.template allocate<std::uint32_t>(marks.size());
    const auto look = [=, from = axis == 0 ? marks.data() : result.data(), to = wider.data()]
        ZONO_ANYWHERE(index_t tile) {
          const Box box = tiles_around(grid, grid.position_of_tile(tile), line);
          to[tile] = 0;
          for (std::uint32_t i = 0; i < box.size() && to[tile] == 0; ++i) {
            to[tile] = from[tile_at(grid, box[i])];
          }
        };
    for_each(backend, "geodesic.dilate", marks.size(), look, 64);
    result = std::move(wider);
  }
  return result;
}

template <class AnyBackend>
TileMarks combined(const AnyBackend& backend, SetOperation operation, const TileMarks& first,
                   const TileMarks& second) {
  auto marks = backend.template allocate<std::uint32_t>(first.size());
  const auto mark = [=, a = first.data(), b = second.data(), to = marks.data()]
      ZONO_ANYWHERE(index_t tile) {
        const std::uint32_t other = operation == SetOperation::kDifference ? 1 - b[tile] : b[tile];
        to[tile] = operation == SetOperation::kUnion ? a[tile] | other : a[tile] & other;
      };
  for_each(backend, "geodesic.combine", marks.size(), mark);
  return marks;
}

template <class AnyBackend>
Array<std::uint32_t, 1> list_marked(const AnyBackend& backend, const TileMarks& marks) {
  const auto is_marked = [all = marks.data()]
      ZONO_ANYWHERE(index_t tile) { return all[tile] != 0; };
  return select(backend, "geodesic.region", marks.size(), is_marked);
}

ZONO_FOR_THIS_BACKEND(dilated);
ZONO_FOR_THIS_BACKEND(combined);
ZONO_FOR_THIS_BACKEND(list_marked);

}  // namespace zono::geodesic
