#include "align/rotations.hpp"

#include <memory>

#include "zono/array.hpp"
#include "zono/so3.hpp"

namespace zono::align {
namespace {

std::unique_ptr<const RotationGrid> make_grid() {
  constexpr index_t kCount = RotationGrid::kCount;
  constexpr index_t kWithItself = RotationGrid::kNeighbours + 1;
  const Context host;
  Array<double, 2> quaternions(host, {kCount, 4});
  Array<double, 2> angles(host, {kCount, kWithItself});
  Array<index_t, 2> nearest(host, {kCount, kWithItself});
  const View<double, 2> q = quaternions.view();
  so3::grid(q);
  so3::Index<double>(host, q).query(host, q, angles.view(), nearest.view());

  auto grid = std::make_unique<RotationGrid>();
  for (index_t i = 0; i < kCount; ++i) {
    grid->rotations[i] = rotation_of({q(i, 0), q(i, 1), q(i, 2), q(i, 3)});
    for (int k = 0; k < RotationGrid::kNeighbours; ++k) {
      grid->neighbours[i][k] = static_cast<std::uint16_t>(nearest.view()(i, k + 1));
    }
  }
  return grid;
}

}  // namespace

const RotationGrid& rotation_grid() {
  // Never destroyed, since a thread may still use it at exit.
  static const RotationGrid* const grid = make_grid().release();
  return *grid;
}

}  // namespace zono::align
