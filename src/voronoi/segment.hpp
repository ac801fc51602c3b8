#pragma once

// What the offset of a term passes on its way through a grid.

#include <array>
#include <cstdint>
#include <cstdlib>

#include "core/math/portable.hpp"

namespace zono::voronoi {

/// Whether `holds(point)` for any point but `from` whose closed unit cube is touched by the segment
/// from `from` to `from + offset`. It walks from cube to cube in exact arithmetic. `Axes` is a
/// `SmallSize`.
template <class Axes, std::size_t kLength, class Predicate>
ZONO_INLINE bool any_touched(const Axes& axes, std::array<std::int32_t, kLength> from,
                             const std::array<std::int32_t, kLength>& offset,
                             const Predicate& holds) {
  // Along an axis, face number j is crossed at the time (2 j + 1) / (2 |offset|).
  std::array<std::int32_t, kLength> crossed{};
  while (true) {
    unsigned first_axes = 0;
    index_t first_numerator = 1;
    index_t first_denominator = 0;
    axes.each([&](int axis) {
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
    const auto across = [&](unsigned faces) {
      auto point = from;
      axes.each([&](int axis) {
        if ((faces >> axis & 1) != 0) {
          point[axis] += offset[axis] > 0 ? 1 : -1;
        }
      });
      return point;
    };
    // Where several faces are crossed at once, all cubes around that edge or corner are touched.
    for (unsigned faces = first_axes; faces != 0; faces = (faces - 1) & first_axes) {
      if (holds(across(faces))) {
        return true;
      }
    }
    from = across(first_axes);
    axes.each([&](int axis) { crossed[axis] += static_cast<int>(first_axes >> axis & 1); });
  }
}

}  // namespace zono::voronoi
