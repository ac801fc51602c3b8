#pragma once

// The way from one tip down to a source.

#include <cmath>

#include "geodesic/landscape.hpp"

namespace zono::geodesic {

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
  /// If there is a `goal`, it must be in sight of the point where the way down ends.
  ZONO_INLINE Walker(const Landscape& land, const Position<>& tip, const Position<>* goal,
                     const Trail& trail)
      : position_(tip),
        goal_(goal == nullptr ? tip : *goal),
        anchor_(nearest_to(tip)),
        height_(land.value(anchor_)),
        has_goal_(goal != nullptr),
        has_arrived_(land.is_wall(anchor_)) {
    if (!has_arrived_) {
      record(land, trail);
    }
  }

  ZONO_INLINE bool has_arrived() const { return has_arrived_; }
  ZONO_INLINE index_t count() const { return count_; }
  ZONO_INLINE const Point& anchor() const { return anchor_; }

  ZONO_INLINE bool may_be_at_limit(const Landscape& land) const {
    return land.may_be_at_limit(anchor_, height_);
  }

  /// Tells whether the tiles that it needs are known. If not, it has asked for them and stayed.
  ZONO_INLINE bool take_leg(const Landscape& land, const Trail& trail) {
    const Slot slot = land.grid().find(anchor_);
    if (!land.require(slot)) {
      return false;
    }
    const Point down = land.downhill[slot] == 0 && may_be_at_limit(land)
                           ? land.way_past_limit(anchor_)
                           : land.code.unpack(land.grid().axes, land.downhill[slot]);
    const double distance = longest_of(position_of(down));
    const bool sees_goal =
        has_goal_ && longest_of(goal_ - position_) <= kSight && is_clear(land, position_, goal_);
    if (distance > 0 && !sees_goal) {
      bool is_known = true;
      const auto steps = static_cast<index_t>(kPatience * (distance + 1));
      if (follow_flow(land, trail, steps, is_known) || !is_known) {
        return is_known;
      }
    }
    if (!sees_goal) {
      go_straight(land, trail, position_of(anchor_));
      anchor_ = moved(anchor_, down);
      go_straight(land, trail, position_of(anchor_));
    }
    has_arrived_ = distance == 0 || sees_goal;
    if (has_arrived_ && has_goal_) {
      go_straight(land, trail, goal_);
    }
    return true;
  }

 private:
  static constexpr double kStep = 0.5;

  /// The flow is given up after so many steps for each unit that a straight leg would take.
  static constexpr int kPatience = 8;

  /// Nearer to a source than this, the flow says less than the straight line.
  static constexpr double kSight = 2.5;

  ZONO_INLINE static double longest_of(const Position<>& move) {
    double size = 0;
    each<kMaxDimension>([&](int axis) { size = greater(size, std::abs(move[axis])); });
    return size;
  }

  /// The interpolated flow, scaled so that its greatest entry is 1; or zero.
  ZONO_INLINE static Position<> direction(const Landscape& land, const Position<>& position,
                                          bool& is_known) {
    const TiledGrid<>& grid = land.grid();
    Position<> sum{};
    for (unsigned corner = 0; corner < 1U << grid.axes(); ++corner) {
      Point point{};
      double weight = 1;
      grid.axes.each([&](int axis) {
        point[axis] = static_cast<int>(std::floor(position[axis]) + (corner >> axis & 1));
        weight *= 1 - std::abs(position[axis] - point[axis]);
      });
      if (weight > 0) {
        const Slot slot = grid.find(point);
        is_known &= land.require(slot);
        const double* flow = land.flows + index_t{slot} * grid.axes();
        grid.axes.each([&](int axis) { sum[axis] += is_known ? weight * flow[axis] : 0; });
      }
    }
    const double size = longest_of(sum);
    grid.axes.each([&](int axis) { sum[axis] = size > 0 ? sum[axis] / size : 0; });
    return sum;
  }

  ZONO_INLINE static double clamped(const TiledGrid<>& grid, int axis, double coordinate) {
    return grid.is_periodic(axis) ? coordinate
                                  : greater(0.0, lesser(coordinate, grid.extents[axis] - 1.0));
  }

  /// Moves as far as the grid's edges and the walls allow, and so slides along them.
  ZONO_INLINE Position<> slide(const Landscape& land, const Position<>& move) const {
    Position<> to = position_;
    land.grid().axes.each([&](int axis) {
      to[axis] = clamped(land.grid(), axis, position_[axis] + move[axis]);
      if (!is_clear(land, position_, to)) {
        to[axis] = position_[axis];
      }
    });
    return to;
  }

  /// Whether the box between two positions keeps away from walls, even once rounded to float32.
  ZONO_HOST_DEVICE static bool is_clear(const Landscape& land, const Position<>& a,
                                        const Position<>& b) {
    Box box;
    land.grid().axes.each([&](int axis) {
      const double margin = 1e-3 + 0x1p-23 * std::abs(a[axis]);
      const double low = std::rint(lesser(a[axis], b[axis]) - margin);
      const double high = std::rint(greater(a[axis], b[axis]) + margin);
      box.low[axis] = static_cast<int>(clamped(land.grid(), axis, low));
      box.high[axis] = static_cast<int>(clamped(land.grid(), axis, high));
    });
    for (std::uint32_t i = 0; i < box.size(); ++i) {
      if (land.is_wall(box[i])) {
        return false;
      }
    }
    return true;
  }

  /// By the midpoint rule. If it finds no lower point, its steps are taken back.
  ZONO_INLINE bool follow_flow(const Landscape& land, const Trail& trail, index_t steps,
                               bool& is_known) {
    const Walker start = *this;
    for (index_t step = 0; step < steps; ++step) {
      const Position<> middle = slide(land, kStep / 2 * direction(land, position_, is_known));
      const Position<> next = slide(land, kStep * direction(land, middle, is_known));
      if (!is_known || longest_of(next - position_) < kStep / 16) {
        break;
      }
      position_ = next;
      record(land, trail);
      if (const Point point = nearest_to(next); land.value(point) < land.value(anchor_)) {
        anchor_ = point;
        return true;
      }
    }
    *this = start;
    return false;
  }

  ZONO_INLINE void go_straight(const Landscape& land, const Trail& trail, const Position<>& goal) {
    const Position<> back = position_ - goal;
    const auto steps = static_cast<index_t>(std::ceil(longest_of(back) / kStep));
    for (index_t left = steps - 1; left >= 0; --left) {
      position_ = goal + static_cast<double>(left) / static_cast<double>(steps) * back;
      record(land, trail);
    }
  }

  ZONO_INLINE void record(const Landscape& land, const Trail& trail) {
    if (count_ < trail.capacity) {
      const index_t first = (trail.first + count_) * land.grid().axes();
      land.grid().axes.each([&](int axis) { trail.points.store(first + axis, position_[axis]); });
    }
    ++count_;
  }

  Position<> position_;
  Position<> goal_;
  Point anchor_;

  /// The tip's value.
  double height_;

  index_t count_ = 0;
  bool has_goal_;
  bool has_arrived_;
};

}  // namespace zono::geodesic
