#pragma once

// Reading a field between its points. Each corner of the cell extrapolates along its source's cone,
// so that only the smooth rest is interpolated.

#include "geodesic/field.hpp"

namespace zono::geodesic {

class Probe {
 public:
  /// The weighted mean of some corners.
  struct Reading {
    double value = kUnreached;

    /// A bit for each, and the sum of their weights.
    std::uint64_t corners = 0;
    double weight = 0;

    /// Whose cone they follow, if any.
    Label cone = kNoLabel;
  };

  ZONO_INLINE Probe(const Field& field, index_t problem, const Position<>& position)
      : field_(field), grid_(field.medium.grid), problem_(problem), position_(position) {
    grid_.axes.each([&](int axis) {
      const int last = grid_.extents[axis] - (grid_.is_periodic(axis) ? 1 : 2);
      low_[axis] = greater(lesser(static_cast<int>(position[axis]), last), 0);
    });
    const Point nearest = nearest_to(position);
    nearest_row_ = row_of(nearest);
    for (int corner = 0; corner < corners() && field.is_finite(field.values[nearest_row_]);
         ++corner) {
      const Point point = point_of(corner);
      const bool is_usable =
          grid_.find(point) != kNoSlot && field.values[row_of(point)] != kUnreached &&
          !touches_wall(grid_, field.medium, problem, nearest, moved(point, nearest, -1));
      usable_ |= std::uint64_t{is_usable ? 1U : 0U} << corner;
    }
    if (grid_.periodic != 0 && usable_ != 0) {
      const double as_one_front = disagreement();
      has_two_images_ = true;
      has_two_images_ = disagreement() < as_one_front;
    }
  }

  ZONO_INLINE int corners() const { return 1 << grid_.axes(); }

  ZONO_INLINE Point point_of(int corner) const {
    Point point = low_;
    grid_.axes.each([&](int axis) { point[axis] += corner >> axis & 1; });
    return point;
  }

  ZONO_INLINE index_t row_of(const Point& point) const {
    return problem_ * grid_.slots() + grid_.find(point);
  }

  ZONO_INLINE index_t index_of(int corner) const {
    return grid_.index_of(grid_.wrapped(point_of(corner)));
  }

  /// A corner's weight, or its derivative along an axis.
  ZONO_INLINE double weight(int corner, int differentiated = -1) const {
    double product = 1;
    grid_.axes.each([&](int axis) {
      const bool is_high = (corner >> axis & 1) != 0;
      const double share = axis == differentiated ? 1 : position_[axis] - low_[axis];
      const double whole = axis == differentiated ? 0 : 1;
      product *= is_high ? share : whole - share;
    });
    return product;
  }

  /// From the source to the position, and to a corner.
  ZONO_INLINE Position<> way(Label cone) const {
    return grid_.shortest(position_ -
                          field_.sources.position(grid_, field_.medium, problem_, source_of(cone)));
  }

  ZONO_INLINE Position<> way(Label cone, int corner) const {
    const Position<> same_image = way(cone) + (position_of(point_of(corner)) - position_);
    return has_two_images_ ? grid_.shortest(same_image) : same_image;
  }

  [[gnu::noinline]] ZONO_HOST_DEVICE double extrapolated(int corner, Label cone) const {
    const double value = field_.values[row_of(point_of(corner))];
    if (cone == kNoLabel) {
      return value;
    }
    const auto norm = field_.medium.norm(grid_.axes, problem_, index_of(corner));
    return value + (norm.time(way(cone)) - norm.time(way(cone, corner)));
  }

  /// Where fronts meet in the cell, the plain mean cuts the ridge off, and the first of the fronts
  /// to arrive restores it.
  ZONO_INLINE Reading read() const {
    Reading first;
    int fronts = 0;
    std::uint64_t left = usable_;
    for (int leader = 0; leader < corners(); ++leader) {
      if ((left >> leader & 1) == 0) {
        continue;
      }
      const Label label = label_at(leader);
      std::uint64_t own = 0;
      for (int corner = 0; corner < corners(); ++corner) {
        const bool is_own = (left >> corner & 1) != 0 && label_at(corner) == label;
        own |= std::uint64_t{is_own ? 1U : 0U} << corner;
      }
      left &= ~own;
      const Reading front = mean(own, label);
      fronts += front.weight > 0 ? 1 : 0;
      first = front.value < first.value ? front : first;
    }
    const Reading plain = fronts > 1 ? mean(usable_, kNoLabel) : first;
    return plain.value > first.value ? plain : first;
  }

  /// When the reading's source starts. No point is reached before.
  ZONO_INLINE double start(const Reading& reading) const {
    return reading.cone == kNoLabel
               ? -kUnreached
               : field_.sources.value(field_.medium, problem_, source_of(reading.cone));
  }

  ZONO_INLINE Label label(const Reading& reading) const {
    return reading.cone == kNoLabel ? field_.label(nearest_row_) : reading.cone;
  }

 private:
  ZONO_INLINE Label label_at(int corner) const { return field_.label(row_of(point_of(corner))); }

  /// How far apart the extrapolations of the nearest point's front lie.
  ZONO_INLINE double disagreement() const {
    const Label label = field_.label(nearest_row_);
    double least = kUnreached;
    double greatest = -kUnreached;
    for (int corner = 0; corner < corners(); ++corner) {
      if ((usable_ >> corner & 1) != 0 && label_at(corner) == label) {
        const double value = extrapolated(corner, label);
        least = lesser(least, value);
        greatest = greater(greatest, value);
      }
    }
    return greatest - least;
  }

  ZONO_INLINE Reading mean(std::uint64_t chosen, Label cone) const {
    Reading reading{0, chosen, 0, cone};
    for (int corner = 0; corner < corners(); ++corner) {
      if (const double share = weight(corner); (chosen >> corner & 1) != 0 && share > 0) {
        reading.value += share * extrapolated(corner, cone);
        reading.weight += share;
      }
    }
    reading.value = reading.weight > 0 ? reading.value / reading.weight : kUnreached;
    return reading;
  }

  const Field& field_;
  const TiledGrid<>& grid_;
  index_t problem_;
  Position<> position_;
  Point low_{};
  index_t nearest_row_;
  std::uint64_t usable_ = 0;

  /// Whether the fronts of two periodic images of one source meet in the cell.
  bool has_two_images_ = false;
};

}  // namespace zono::geodesic
