#pragma once

#include "geodesic/grid.hpp"

namespace zono::geodesic {

/// Whether the segment from `from` to `from + offset`, both in the grid, touches the closed unit
/// cube of a wall. It walks from cube to cube in exact arithmetic.
template <class Axes>
ZONO_INLINE bool touches_wall(const TiledGrid<Axes>& grid, const bool* is_wall, Point from,
                              const Point& offset) {
  // Along an axis, face number j is crossed at the time (2 j + 1) / (2 |offset|).
  Point crossed{};
  while (true) {
    unsigned first_axes = 0;
    index_t first_numerator = 1;
    index_t first_denominator = 0;
    grid.axes.each([&](int axis) {
      const index_t length = std::abs(offset[axis]);
      const index_t numerator = 2 * index_t{crossed[axis]} + 1;
      const index_t delay = numerator * first_denominator - first_numerator * length;
      if (crossed[axis] < length && delay <= 0) {
        first_axes = (delay == 0 ? first_axes : 0) | 1U << axis;
        first_numerator = numerator;
        first_denominator = length;
      }
    });
    if (first_axes == 0) {
      return false;
    }
    const auto across = [&](unsigned axes) {
      Point point = from;
      grid.axes.each([&](int axis) {
        if ((axes >> axis & 1) != 0) {
          point[axis] += offset[axis] > 0 ? 1 : -1;
        }
      });
      return point;
    };
    // Where several faces are crossed at once, all cubes around that edge or corner are touched.
    for (unsigned axes = first_axes; axes != 0; axes = (axes - 1) & first_axes) {
      if (is_wall[grid.slot_of(across(axes))]) {
        return true;
      }
    }
    from = across(first_axes);
    grid.axes.each([&](int axis) { crossed[axis] += static_cast<int>(first_axes >> axis & 1); });
  }
}

}  // namespace zono::geodesic
