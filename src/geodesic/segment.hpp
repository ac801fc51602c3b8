#pragma once

// Straight ways through a medium.

#include "geodesic/medium.hpp"
#include "voronoi/segment.hpp"

namespace zono::geodesic {

/// Whether the segment from `from` to `from + offset`, which both have an image in the grid,
/// touches the closed unit cube of a wall.
template <class Axes>
ZONO_INLINE bool touches_wall(const TiledGrid<Axes>& grid, const Medium& medium, index_t problem,
                              const Point& from, const Point& offset) {
  return voronoi::any_touched(grid.axes, from, offset, [&](const Point& point) {
    return medium.is_wall(problem, grid.index_of(grid.wrapped(point)));
  });
}

/// Calls `body(index, share)` for each cube that the segment from the point `from` to `from + move`
/// passes, in order, with the share of the segment that lies in it. Cubes that it only touches on
/// its way have the share 0.
template <class Axes, class Body>
ZONO_INLINE void for_each_cube(const TiledGrid<Axes>& grid, Point from, const Position<Axes>& move,
                               const Body& body) {
  constexpr double kSimultaneous = 1e-12;
  Position<Axes> faces;
  each<Axes::kMost>([&](int axis) { faces[axis] = 0.5; });
  const auto across = [&](unsigned crossed) {
    Point point = from;
    grid.axes.each([&](int axis) {
      if ((crossed >> axis & 1) != 0) {
        point[axis] += move[axis] > 0 ? 1 : -1;
      }
    });
    return point;
  };
  double entered = 0;
  while (true) {
    Position<Axes> times{};
    double left = 1;
    grid.axes.each([&](int axis) {
      const double length = std::abs(move[axis]);
      times[axis] = faces[axis] < length ? faces[axis] / length : kUnreached;
      left = lesser(left, times[axis]);
    });
    unsigned crossed = 0;
    grid.axes.each([&](int axis) {
      const bool crosses = times[axis] <= left + kSimultaneous;
      crossed |= crosses ? 1U << axis : 0;
      faces[axis] += crosses ? 1 : 0;
    });
    // The cube that it leaves comes first, and then those around the edge or corner.
    unsigned beside = 0;
    do {
      body(grid.index_of(grid.wrapped(across(beside))), beside == 0 ? left - entered : 0);
      beside = (beside - crossed) & crossed;
    } while (beside != crossed);
    if (crossed == 0) {
      return;
    }
    from = across(crossed);
    entered = left;
  }
}

/// Of the `way` that ends at a point; infinite if it touches a wall.
template <class Axes>
ZONO_INLINE double straight_time(const TiledGrid<Axes>& grid, const Medium& medium, index_t problem,
                                 const Point& point, const Position<Axes>& way) {
  double time = 0;
  for_each_cube(grid, point, -1.0 * way, [&](index_t index, double share) {
    time += medium.is_wall(problem, index)
                ? kUnreached
                : share * medium.norm(grid.axes, problem, index).time(way);
  });
  return time;
}

/// Calls `body(index, share)` for the cubes that lie strictly between the ends of a term.
template <class Axes, class Body>
ZONO_INLINE void for_each_cube_between(const TiledGrid<Axes>& grid, const Point& from,
                                       const Point& offset, const Body& body) {
  int longest = 0;
  grid.axes.each([&](int axis) { longest = greater(longest, std::abs(offset[axis])); });
  if (longest < 2) {
    return;
  }
  const index_t first = grid.index_of(from);
  const index_t last = grid.index_of(grid.wrapped(moved(from, offset)));
  for_each_cube(grid, from, position_of<Axes>(offset), [&](index_t index, double share) {
    if (share > 0 && index != first && index != last) {
      body(index, share);
    }
  });
}

/// A term's end is raised by what the cubes between take beyond this many times the whole segment.
constexpr double kBarrierTolerance = 4;

/// No term of a definite form exceeds those on the diagonal, so their surplus covers the rounding.
template <Real T, int d>
ZONO_INLINE T square_or_above(const T* form, const std::array<T, d>& way) {
  constexpr T kSurplus = 1 + 4 * d * d * d * std::numeric_limits<T>::epsilon();
  T sum = 0;
  each<d>([&](int i) {
    T row = 0;
    each<d>([&](int j) {
      row = multiply_add(i == j ? kSurplus * way[j] : way[j], form[i * d + j], row);
    });
    sum = multiply_add(way[i], row, sum);
  });
  return sum;
}

/// Takes a bit for each of `from + offset` and `from - offset` that is an end. Clears those where
/// no cube between is that much slower, which takes no root to see.
template <class Axes>
ZONO_INLINE unsigned sides_in_doubt(const TiledGrid<Axes>& grid, const Medium& medium,
                                    index_t problem, const Point& from, const Norm<Axes>& norm,
                                    const Point& offset, unsigned sides) {
  constexpr int kLongestInFloat = 256;
  constexpr int d = Axes::kMost;
  int longest = 0;
  int faces = 0;
  grid.axes.each([&](int axis) {
    longest = greater(longest, std::abs(offset[axis]));
    faces += std::abs(offset[axis]);
  });
  if (longest < 2 || medium.metric_strides.point + medium.drift_strides.point == 0) {
    return 0;
  }
  if (medium.drift != nullptr || longest > kLongestInFloat) {
    return sides;
  }
  // A side that is no end, or wraps around, stays at the point itself.
  std::array<int, 2> signs;
  unsigned doubts = 0;
  each<2>([&](int side) {
    const bool is_inside = grid.contains(moved<Axes>(from, offset, 1 - 2 * side));
    signs[side] = is_inside ? 1 - 2 * side : 0;
    doubts |= is_inside ? 0 : 1U << side;
  });
  std::array<float, d> periods{};
  std::array<float, d> times{};
  std::array<index_t, d> steps{};
  index_t stride = d * d;
  grid.each_backwards([&](int axis) {
    periods[axis] = quick_quotient(1.0F, static_cast<float>(std::abs(offset[axis])));
    times[axis] = periods[axis] / 2;
    steps[axis] = offset[axis] > 0 ? stride : -stride;
    stride *= grid.extents[axis];
  });
  const double length = norm.unit / medium.spacing;
  const Position<Axes> move = position_of<Axes>(offset);
  const double most =
      0.99 * kBarrierTolerance * kBarrierTolerance * length * length * dot(move, norm.form * move);
  medium.metric.visit([&]<class T>(const T* entries) {
    entries += medium.metric_strides(medium.first_problem + problem, grid.index_of(from));
    std::array<T, d> way;
    each<d>([&](int axis) { way[axis] = static_cast<T>(move[axis] * medium.stretch[axis]); });
    // Where products may underflow, no length is small enough.
    constexpr T kLeast = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();
    const T bound = most > kLeast ? static_cast<T>(lesser<double>(most, 1 / kLeast)) : -1;
    index_t shift = 0;
    for (int face = 1; face < faces; ++face) {
      float first = times[0];
      each<d>([&](int axis) { first = lesser(first, times[axis]); });
      each<d>([&](int axis) {
        if (times[axis] == first) {
          first = -1;
          times[axis] += periods[axis];
          shift += steps[axis];
        }
      });
      each<2>([&](int side) {
        doubts |=
            square_or_above<T, d>(entries + signs[side] * shift, way) <= bound ? 0 : 1U << side;
      });
    }
  });
  return doubts & sides;
}

/// The time that the cubes between take from `from + offset` to `from`, beyond that tolerance.
template <class Axes>
[[gnu::noinline]] ZONO_HOST_DEVICE double barrier(const TiledGrid<Axes>& grid, const Medium& medium,
                                                  index_t problem, Point from, Point offset) {
  const Position<Axes> move = -1.0 * position_of<Axes>(offset);
  double time =
      -kBarrierTolerance * medium.norm(grid.axes, problem, grid.index_of(from)).time(move);
  for_each_cube_between(grid, from, offset, [&](index_t index, double share) {
    time += share * medium.norm(grid.axes, problem, index).time(move);
  });
  return greater(time, 0.0);
}

}  // namespace zono::geodesic
