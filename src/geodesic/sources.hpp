#pragma once

// Sources, and the seeds that they plant: the points around them that start at their straight time.

#include "core/math/dual.hpp"
#include "geodesic/news.hpp"
#include "geodesic/segment.hpp"

namespace zono::geodesic {

/// A source's row, or its flat index in a mask, inverted so that 0 is none.
using Label = std::uint32_t;

constexpr Label kNoLabel = 0;

ZONO_INLINE Label label_of(index_t source) { return ~static_cast<Label>(source); }
ZONO_INLINE index_t source_of(Label label) { return label == kNoLabel ? -1 : index_t{~label}; }

/// Problems are counted as in the medium.
struct SourceList {
  /// Of each problem. Every point of a mask is one, though perhaps absent.
  index_t count = 0;

  /// One of the three.
  const double* positions = nullptr;
  const std::int64_t* indices = nullptr;
  const bool* mask = nullptr;

  /// Null for zeros.
  const double* values = nullptr;
  Strides value_strides{};

  Check outside{};
  Check bad_value{};
  Check on_wall{};

  ZONO_INLINE index_t row(const Medium& medium, index_t problem, index_t source) const {
    return (medium.first_problem + problem) * count + source;
  }

  /// Infinite if it is absent.
  ZONO_INLINE double value(const Medium& medium, index_t problem, index_t source) const {
    if (mask != nullptr && !mask[row(medium, problem, source)]) {
      return kUnreached;
    }
    return values == nullptr ? 0 : values[value_strides(medium.first_problem + problem, source)];
  }

  /// Of one that has been checked.
  template <class Axes>
  ZONO_INLINE Position<Axes> position(const TiledGrid<Axes>& grid, const Medium& medium,
                                      index_t problem, index_t source) const {
    if (mask != nullptr) {
      return position_of<Axes>(grid.point_of_index(source));
    }
    Position<Axes> place{};
    const index_t first = row(medium, problem, source) * grid.axes();
    grid.axes.each([&](int axis) {
      place[axis] = positions != nullptr ? positions[first + axis]
                                         : static_cast<double>(indices[first + axis]);
    });
    return place;
  }

  /// From the source's nearest image to a point.
  template <class Axes>
  ZONO_INLINE Position<Axes> way_to(const TiledGrid<Axes>& grid, const Medium& medium,
                                    index_t problem, index_t source, const Point& point) const {
    return grid.shortest(position_of<Axes>(point) - position(grid, medium, problem, source));
  }
};

/// The share of a term's length by which second order may lower an end. The squares of the terms'
/// lengths, times their weights, add up to d. So with the current these pulls stay below 1 in the
/// sum of squares, and a point always lies above one of its ends.
template <class Number>
ZONO_INLINE Number most_pull(int dimension, const Number& current) {
  return (0.9 / std::sqrt(static_cast<double>(dimension))) * (1.0 - current);
}

/// How far from a source, in the norm's unit, points are seeds. A cone's remainder is at most
/// length^2 / (2 radius), and no term is longer than the root of the form's trace. Seeds stand in
/// where that may exceed `most_pull`.
template <class Number>
ZONO_INLINE Number seed_radius(int dimension, const Number& trace, const Number& current) {
  constexpr double kLeastPull = 0.04;
  return square_root(trace) / (2.0 * greater(most_pull(dimension, current), Number(kLeastPull)));
}

/// Seeds fade out up to so many times that radius, which keeps the distance continuous.
constexpr double kFadedOut = 1.25;

/// What a seed loses by lying `radius` from its source; perhaps infinity.
template <class Number>
ZONO_INLINE Number seed_penalty(int dimension, const Number& radius, const Number& trace,
                                const Number& current) {
  const Number full = seed_radius(dimension, trace, current);
  if (!(radius < kFadedOut * full)) {
    return kUnreached;
  }
  return radius > full ? radius * (radius - full) / (kFadedOut * full - radius) : Number(0);
}

/// At the grid's edge, long offsets may leave a point only a share of its equation, and its root
/// then lies far too high. So it is a seed too, which fades out as that share grows.
template <class Number>
ZONO_INLINE Number edge_penalty(const Number& share, const Number& trace) {
  constexpr double kFadesFrom = 0.6;
  constexpr double kFadedAt = 0.8;
  if (!(share < kFadedAt)) {
    return kUnreached;
  }
  return share > kFadesFrom ? square_root(trace) * (share - kFadesFrom) / (kFadedAt - share)
                            : Number(0);
}

/// How far along each axis such a seed may lie from its source. A straight time costs its length,
/// and `paths` may have to search the box, of at most 2^18 points, for the source.
ZONO_INLINE int edge_reach(int dimension) { return ((1 << 18 / dimension) - 1) / 2; }

template <int d>
ZONO_INLINE bool is_within(const Vector<double, d>& way, double reach) {
  bool is_near = true;
  each<d>([&](int axis) { is_near &= std::abs(way[axis]) <= reach; });
  return is_near;
}

/// The offsets from a point, up to `reach(axis)`, that stay in the grid or within a period.
template <class Reaches>
ZONO_INLINE Box box_around(const TiledGrid<>& grid, const Point& point, const Reaches& reach) {
  Box box;
  grid.axes.each([&](int axis) {
    const int last = grid.extents[axis] - 1;
    const auto most = static_cast<int>(lesser<double>(reach(axis), last));
    box.low[axis] = grid.is_periodic(axis) ? -most : -lesser(most, point[axis]);
    box.high[axis] = grid.is_periodic(axis) ? most : lesser(most, last - point[axis]);
  });
  return box;
}

/// The offsets from a point at which the source of its seed may lie; the nearest if they are many.
ZONO_INLINE Box seed_box(const TiledGrid<>& grid, const Norm<AnyDimension>& norm,
                         const Point& point) {
  constexpr double kMostPoints = 1 << 15;
  const Position<> spans = spans_of(grid.axes, norm);
  const double radius = kFadedOut * seed_radius(grid.axes(), trace_of(norm), norm.current);
  for (double most = kMostPoints;; most = std::floor(most * 0.75)) {
    const Box box =
        box_around(grid, point, [&](int axis) { return lesser(most, radius * spans[axis]); });
    double count = 1;
    grid.axes.each([&](int axis) { count *= box.high[axis] - box.low[axis] + 1; });
    if (count <= kMostPoints) {
      return box;
    }
  }
}

/// Whether the way from a source leads to a corner of its cell.
template <int d>
ZONO_INLINE bool is_to_corner(const Vector<double, d>& way) {
  bool is_near = true;
  each<d>([&](int axis) { is_near &= std::abs(way[axis]) < 1; });
  return is_near;
}

/// The seeds of one pass. A point may have one from each of two sources.
struct Seeds {
  Medium medium;
  SourceList sources;

  /// By problem and slot, or null: the source of whose cell the point is a corner.
  const Label* owners = nullptr;

  /// Whether points have a cone: that of their label, or without labels that of the only source.
  bool has_cones = false;
  const Label* labels = nullptr;

  /// `row` counts through the slots of all problems.
  ZONO_INLINE Label cone_at(index_t problem, index_t row) const {
    if (labels != nullptr) {
      return labels[row];
    }
    return sources.value(medium, problem, 0) == kUnreached ? kNoLabel : label_of(0);
  }

  /// The source's value plus the time along the straight way.
  template <class Axes>
  [[gnu::noinline]] ZONO_HOST_DEVICE double straight(const TiledGrid<Axes>& grid, index_t problem,
                                                     index_t source, Point point) const {
    const Position<Axes> way = sources.way_to(grid, medium, problem, source, point);
    return sources.value(medium, problem, source) +
           straight_time(grid, medium, problem, point, way);
  }

  template <class Axes>
  ZONO_INLINE double of_cone(const TiledGrid<Axes>& grid, index_t problem, index_t source,
                             const Point& point, const Norm<Axes>& norm,
                             const Position<Axes>& way) const {
    const double penalty = is_to_corner(way) ? 0
                                             : seed_penalty(grid.axes(), norm.radius(way),
                                                            trace_of(norm), norm.current);
    return penalty == kUnreached ? penalty
                                 : straight(grid, problem, source, point) + norm.unit * penalty;
  }

  /// Whose seed is the lowest at a point that has one.
  [[gnu::noinline]] ZONO_HOST_DEVICE Label planter(index_t problem, index_t row,
                                                   Point point) const {
    const Label owner = owners == nullptr ? kNoLabel : owners[row];
    const Label cone = has_cones ? cone_at(problem, row) : kNoLabel;
    if (owner == kNoLabel || cone == kNoLabel || owner == cone) {
      return owner | cone;
    }
    const TiledGrid<>& grid = medium.grid;
    const double from_cone = of_cone(grid, problem, source_of(cone), point,
                                     medium.norm(grid.axes, problem, grid.index_of(point)),
                                     sources.way_to(grid, medium, problem, source_of(cone), point));
    return from_cone < straight(grid, problem, source_of(owner), point) ? cone : owner;
  }
};

/// Checks the sources, and reports each one's value to its tile.
template <class AnyBackend>
void check_sources(const AnyBackend& backend, const Medium& medium, const SourceList& sources,
                   index_t problems, const News& news);

/// Lowers `values` at the corners of the sources' cells, and writes the zeroed `owners` there.
template <class AnyBackend>
void plant_corners(const AnyBackend& backend, const Seeds& seeds, index_t problems, double* values,
                   Label* owners, const News& news);

/// Leaves in `arrivals` the `given` values, but infinity where they come before the owner starts.
/// So sources that start together never beat one another, or themselves.
template <class AnyBackend>
void keep_unbeaten(const AnyBackend& backend, const Seeds& seeds, const Array<double, 1>& given,
                   double* arrivals);

/// Puts back among the `starts` the `given` values that lie below the `values` which those have led
/// to. Waits, to tell whether there were any.
template <class AnyBackend>
bool restore_sources(const AnyBackend& backend, const Array<double, 1>& given, const double* values,
                     double* starts);

/// Clears the `owners` of the points that are flagged.
template <class AnyBackend>
void disown(const AnyBackend& backend, const Array<bool, 1>& flags, Label* owners);

}  // namespace zono::geodesic
