#pragma once

// The way from one tip down to a source.

#include <cmath>

#include "core/math/scalars.hpp"
#include "geodesic/graph.hpp"

namespace zono::geodesic {

/// A place between the points of a grid, or a direction, in index units.
using Position = std::array<double, kMaxDimension>;

/// The slopes of a distance, by slot.
struct Landscape {
  TiledGrid<> grid;
  const bool* is_wall;
  const double* values;

  /// The direction of the shortest path, with one number for each axis.
  const double* flows;

  /// A lower neighbour; on a plateau, one that is nearer to its rim; or `kNoSlot`.
  const Slot* downhill;

  ZONO_INLINE Point nearest(const Position& position) const {
    Point point{};
    grid.axes.each([&](int axis) { point[axis] = static_cast<int>(std::rint(position[axis])); });
    return point;
  }

  ZONO_INLINE double value(const Point& point) const { return values[grid.slot_of(point)]; }

  /// The next point on the way down, or the same if there is none.
  ZONO_INLINE Point below(const Point& point) const {
    const Slot next = downhill[grid.slot_of(point)];
    return next == kNoSlot ? point : grid.point_at(next);
  }

  /// The interpolated flow, scaled so that its greatest entry is 1; or zero.
  ZONO_INLINE Position direction(const Position& position) const {
    Position sum{};
    for (unsigned corner = 0; corner < 1U << grid.axes(); ++corner) {
      Point point{};
      double weight = 1;
      grid.axes.each([&](int axis) {
        point[axis] = static_cast<int>(position[axis]) + static_cast<int>(corner >> axis & 1);
        weight *= 1 - std::abs(position[axis] - point[axis]);
      });
      if (weight > 0) {
        const double* flow = flows + index_t{grid.slot_of(point)} * grid.axes();
        grid.axes.each([&](int axis) { sum[axis] += weight * flow[axis]; });
      }
    }
    double size = 0;
    grid.axes.each([&](int axis) { size = greater(size, std::abs(sum[axis])); });
    grid.axes.each([&](int axis) { sum[axis] = size > 0 ? sum[axis] / size : 0; });
    return sum;
  }

  /// Moves as far as the grid's edges and the walls allow, and so slides along them.
  ZONO_INLINE Position slide(const Position& from, const Position& direction, double step) const {
    Position to = from;
    grid.axes.each([&](int axis) {
      const double wanted = from[axis] + step * direction[axis];
      to[axis] = greater(0.0, lesser(wanted, grid.extents[axis] - 1.0));
      if (!is_clear(from, to)) {
        to[axis] = from[axis];
      }
    });
    return to;
  }

  /// Whether the box between two positions keeps away from walls, even once rounded to float32.
  ZONO_HOST_DEVICE bool is_clear(const Position& a, const Position& b) const {
    Box box;
    grid.axes.each([&](int axis) {
      const double margin = 1e-3 + 0x1p-23 * a[axis];
      const double low = std::rint(lesser(a[axis], b[axis]) - margin);
      const double high = std::rint(greater(a[axis], b[axis]) + margin);
      box.low[axis] = static_cast<int>(greater(low, 0.0));
      box.high[axis] = static_cast<int>(lesser(high, grid.extents[axis] - 1.0));
    });
    for (std::uint32_t i = 0; i < box.size(); ++i) {
      if (is_wall[grid.slot_of(box[i])]) {
        return false;
      }
    }
    return true;
  }
};

/// Where a path's points go. Those past `capacity` are only counted.
struct Trail {
  RealOutput points;
  index_t first;
  index_t capacity;
};

/// Goes in legs, each of which ends nearest to a lower point of the grid than the one before, or is
/// a step towards the rim of a plateau. So it never loops.
class Walker {
 public:
  ZONO_INLINE Walker(const Landscape& land, const Position& tip, const Trail& trail)
      : position_(tip), anchor_(land.nearest(tip)) {
    has_arrived_ = land.value(anchor_) == kUnreached;
    if (!has_arrived_) {
      record(land, trail);
    }
  }

  ZONO_INLINE bool has_arrived() const { return has_arrived_; }
  ZONO_INLINE index_t count() const { return count_; }

  ZONO_INLINE void take_leg(const Landscape& land, const Trail& trail) {
    const Point below = land.below(anchor_);
    int distance = 0;
    land.grid.axes.each(
        [&](int axis) { distance = greater(distance, std::abs(below[axis] - anchor_[axis])); });
    has_arrived_ = distance == 0;
    if (has_arrived_ || !follow_flow(land, trail, kPatience * (index_t{distance} + 1))) {
      go_straight(land, trail, anchor_);
      go_straight(land, trail, below);
      anchor_ = below;
    }
  }

 private:
  static constexpr double kStep = 0.5;

  /// The flow is given up after so many steps for each unit that a straight leg would take.
  static constexpr int kPatience = 8;

  /// By the midpoint rule. If it finds no lower point, its steps are taken back.
  ZONO_INLINE bool follow_flow(const Landscape& land, const Trail& trail, index_t steps) {
    const Walker start = *this;
    for (index_t step = 0; step < steps; ++step) {
      const Position middle = land.slide(position_, land.direction(position_), kStep / 2);
      const Position next = land.slide(position_, land.direction(middle), kStep);
      double progress = 0;
      land.grid.axes.each([&](int axis) { progress += std::abs(next[axis] - position_[axis]); });
      if (progress < kStep / 16) {
        break;
      }
      position_ = next;
      record(land, trail);
      if (const Point point = land.nearest(next); land.value(point) < land.value(anchor_)) {
        anchor_ = point;
        return true;
      }
    }
    *this = start;
    return false;
  }

  ZONO_INLINE void go_straight(const Landscape& land, const Trail& trail, const Point& goal) {
    const Position from = position_;
    double distance = 0;
    land.grid.axes.each(
        [&](int axis) { distance = greater(distance, std::abs(goal[axis] - from[axis])); });
    const auto steps = static_cast<index_t>(std::ceil(distance / kStep));
    for (index_t left = steps - 1; left >= 0; --left) {
      const double share = static_cast<double>(left) / static_cast<double>(steps);
      land.grid.axes.each(
          [&](int axis) { position_[axis] = goal[axis] + share * (from[axis] - goal[axis]); });
      record(land, trail);
    }
  }

  ZONO_INLINE void record(const Landscape& land, const Trail& trail) {
    if (count_ < trail.capacity) {
      const index_t first = (trail.first + count_) * land.grid.axes();
      land.grid.axes.each([&](int axis) { trail.points.store(first + axis, position_[axis]); });
    }
    ++count_;
  }

  Position position_;
  Point anchor_;
  index_t count_ = 0;
  bool has_arrived_;
};

}  // namespace zono::geodesic
