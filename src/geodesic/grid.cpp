#include "geodesic/grid.hpp"

#include <algorithm>
#include <tuple>

#include "core/math/integers.hpp"

namespace zono::geodesic {

TiledGrid<> tile_grid(const Shape& shape, int tile_bits) {
  const auto dimension = static_cast<int>(shape.size());
  TiledGrid<> grid{AnyDimension(dimension)};
  std::ranges::copy(shape, grid.extents.begin());
  const auto reluctance = [&](int axis) {
    const bool spans_grid = grid.side(axis) >= shape[axis];
    return std::tuple(spans_grid, grid.side(axis), -shape[axis]);
  };
  for (int bit = 0; bit < tile_bits; ++bit) {
    int doubled = dimension - 1;
    for (int axis = dimension - 2; axis >= 0; --axis) {
      doubled = reluctance(axis) < reluctance(doubled) ? axis : doubled;
    }
    ++grid.side_bits[doubled];
  }
  for (int axis = 0; axis < dimension; ++axis) {
    grid.tiles[axis] = static_cast<std::int32_t>(ceil_div<index_t>(shape[axis], grid.side(axis)));
  }
  if (grid.slots() >= kNoSlot) {
    throw_invalid("a grid of shape ", format_shape(shape), " has ", grid.slots(),
                  " points once it is padded to whole tiles, but their limit is 2^32 - 1");
  }
  return grid;
}

}  // namespace zono::geodesic
