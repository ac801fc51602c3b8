#include "geodesic/level.hpp"

#include "geodesic/common/slots.hpp"

namespace zono::geodesic {
namespace {

ZONO_INLINE Point along(int axis, int steps = 1) {
  Point offset{};
  each<kMaxDimension>([&](int other) { offset[other] = other == axis ? steps : 0; });
  return offset;
}

/// Whether `is_across(level)` holds at any neighbour. `first` is the problem's first entry.
template <int kSides, class Axes, class Test>
ZONO_INLINE bool any_neighbour(const TiledGrid<Axes>& grid, Reals level, const Point& point,
                               index_t first, const Test& is_across) {
  bool is_found = false;
  level.visit([&](const auto* heights) {
    grid.template for_each_neighbour<kSides>(
        point, [&](index_t other) { is_found |= is_across(heights[first + other]); });
  });
  return is_found;
}

struct FindCrossings {
  Medium medium;
  LevelSet set;
  News news;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    if (!grid.contains(site.point)) {
      return;
    }
    const index_t first = (medium.first_problem + site.problem) * grid.points();
    const index_t index = grid.index_of(site.point);
    const double own = set.level[first + index];
    if (!std::isfinite(own) && !medium.is_wall(site.problem, index)) {
      set.not_finite.fail(first + index);
    }
    const auto is_across = [&](auto other) { return (other < 0) != (own < 0); };
    if (own == 0 || any_neighbour<1>(grid, set.level, site.point, first, is_across)) {
      news.report(site.problem, site.slot, 0);
    }
  }
};

/// How far a point that is no wall lies from the zero set, if that is near. Lengths are in the unit
/// of its norm.
template <class Axes>
class Crossings {
 public:
  ZONO_INLINE Crossings(const TiledGrid<Axes>& grid, const Medium& medium, const LevelSet& set,
                        const Terms& terms, const Site& site)
      : grid_(grid),
        medium_(medium),
        set_(set),
        site_(site),
        first_((medium.first_problem + site.problem) * grid.points()),
        index_(grid.index_of(site.point)),
        own_(set.level[first_ + index_]) {
    if (own_ == 0) {
      nearest_ = 0;
      carry(index_, 0, 1);
      return;
    }
    for (int term = 0; term < terms.count; ++term) {
      const index_t place = terms.place(site.problem, site.slot, term);
      const Ends ends = terms.ends[place];
      double share = kUnreached;
      for (int side = 0; side < 2 && terms.rates[place] > 0; ++side) {
        if ((side == 0 ? ends.slots[0] : ends.slots[1]) != site.slot) {
          share = lesser(share, cross(terms.offset(grid.axes, place, term, side)));
        }
      }
      if (share != kUnreached) {
        const double rise = terms.rates[place] * unit_ / share;
        squares_ += rise * rise;
      }
    }
    for (int end = 0; !medium.is_diagonal() && end < 2 * grid.axes(); ++end) {
      cross(along(end / 2, end % 2 == 0 ? 1 : -1));
    }
  }

  ZONO_INLINE bool exist() const { return nearest_ != kUnreached; }

  ZONO_INLINE double carried() const { return carried_ / weights_; }

  /// The scheme's own answer, with the crossings as ends, is of first order, since it lacks the
  /// terms that do not cross. So it only stands in, or bounds, Taylor's.
  ZONO_INLINE double distance() const {
    if (own_ == 0) {
      return 0;
    }
    const double by_scheme = lesser(1 / std::sqrt(squares_), nearest_);
    const double by_series = along_normal();
    return unit_ *
           (by_series > 0 ? lesser(greater(by_series, by_scheme / 2), farthest_) : by_scheme);
  }

 private:
  static constexpr int d = Axes::kMost;

  /// Returns the share of the offset at which the level is 0, or infinity.
  ZONO_INLINE double cross(const Point& offset) {
    constexpr double kLeastShare = 1e-100;
    constexpr double kErrorOfShare = 0.15;
    const Point end = grid_.wrapped(moved(site_.point, offset));
    if (!grid_.contains(end)) {
      return kUnreached;
    }
    const index_t index = grid_.index_of(end);
    const double ratio = set_.level[first_ + index] / own_;
    const bool keeps_sign = set_.level[first_ + index] != 0 && !std::signbit(ratio);
    if (keeps_sign || medium_.is_wall(site_.problem, index)) {
      return kUnreached;
    }
    const Norm<Axes> norm = medium_.norm(grid_.axes, site_.problem, index_);
    const double length = norm.radius(position_of<Axes>(offset));
    const double share = greater(1 / (1 - ratio), kLeastShare);
    unit_ = norm.unit;
    nearest_ = lesser(nearest_, share * length);
    farthest_ = lesser(farthest_, (share + kErrorOfShare) * length);
    carry(index, share, 1 / (share * length * share * length));
    return share;
  }

  ZONO_INLINE void carry(index_t other, double share, double weight) {
    if (set_.extend.is_null()) {
      return;
    }
    const auto read = [&](index_t index) {
      if (!std::isfinite(set_.extend[first_ + index])) {
        set_.bad_extend.fail(first_ + index);
      }
      return set_.extend[first_ + index];
    };
    carried_ += weight * ((1 - share) * read(index_) + share * read(other));
    weights_ += weight;
  }

  /// In units of the point's own level; NaN on a wall.
  ZONO_INLINE double level_at(const Point& point) const {
    Point inside = grid_.wrapped(point);
    grid_.axes.each([&](int axis) {
      inside[axis] = greater(lesser(inside[axis], grid_.extents[axis] - 1), 0);
    });
    const index_t index = grid_.index_of(inside);
    return medium_.is_wall(site_.problem, index) ? kNan<double> : set_.level[first_ + index] / own_;
  }

  /// The first zero of the level's series of degree 2 along its normal; not positive if the level
  /// is not smooth. At the grid's edges the series is taken one point inside.
  ZONO_INLINE double along_normal() const {
    constexpr double kMostTurn = 0.7;
    Point centre = site_.point;
    grid_.axes.each([&](int axis) {
      if (!grid_.is_periodic(axis) && grid_.extents[axis] > 2) {
        centre[axis] = greater(lesser(centre[axis], grid_.extents[axis] - 2), 1);
      }
    });
    Position<Axes> gradient{};
    Symmetric<double, d> hessian{};
    ZONO_NO_UNROLL
    for (int i = 0; i < grid_.axes(); ++i) {
      const Point ahead = moved(centre, along(i));
      const Point behind = moved(centre, along(i, -1));
      const bool is_narrow = !grid_.is_periodic(i) && grid_.extents[i] <= 2;
      gradient[i] = (level_at(ahead) - level_at(behind)) / (is_narrow ? 1 : 2);
      hessian(i, i) = is_narrow ? 0 : level_at(ahead) - 2 * level_at(centre) + level_at(behind);
      ZONO_NO_UNROLL
      for (int j = 0; j < i; ++j) {
        hessian(i, j) =
            (level_at(moved(ahead, along(j))) - level_at(moved(ahead, along(j, -1))) -
             level_at(moved(behind, along(j))) + level_at(moved(behind, along(j, -1)))) /
            4;
      }
    }
    gradient = gradient + hessian * position_of<Axes>(moved(site_.point, centre, -1));

    const Position<Axes> uphill =
        dual_of(grid_.axes, medium_.norm(grid_.axes, site_.problem, index_)) * gradient;
    const double slope = std::sqrt(dot(uphill, gradient));
    const Position<Axes> normal = (1 / slope) * uphill;
    const double bend = dot(normal, hessian * normal);
    double points_in_unit = 0;
    each<d>([&](int axis) { points_in_unit = greater(points_in_unit, std::abs(normal[axis])); });
    const bool is_smooth = std::abs(bend) < kMostTurn * slope * points_in_unit;
    return is_smooth ? 2 / (slope + std::sqrt(slope * slope - 2 * bend)) : 0;
  }

  const TiledGrid<Axes>& grid_;
  const Medium& medium_;
  const LevelSet& set_;
  const Site& site_;
  index_t first_;
  index_t index_;
  double own_;
  double unit_ = 0;

  /// The nearest crossing, and how far that may lie if the level is not linear.
  double nearest_ = kUnreached;
  double farthest_ = kUnreached;

  /// The sum of squares at a distance of 1.
  double squares_ = 0;

  double carried_ = 0;
  double weights_ = 0;
};

struct PlantCrossings {
  Medium medium;
  LevelSet set;
  Terms terms;
  LevelSeeds seeds;
  News news;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const index_t row = site.problem * terms.slots + site.slot;
    const index_t index = grid.index_of(site.point);
    seeds.is_free[row] = false;
    if (!grid.contains(site.point) || medium.is_wall(site.problem, index)) {
      return;
    }
    const index_t first = (medium.first_problem + site.problem) * grid.points();
    const double own = set.level[first + index];
    seeds.is_inside[row] = own < 0;
    const auto is_across = [&](auto other) { return other == 0 || (other < 0) != (own < 0); };
    if (medium.is_diagonal() && own != 0 &&
        !any_neighbour<2>(grid, set.level, site.point, first, is_across)) {
      seeds.is_free[row] = true;
      return;
    }
    const Crossings<Axes> crossings(grid, medium, set, terms, site);
    seeds.is_free[row] = !crossings.exist();
    if (crossings.exist()) {
      seeds.values[row] = crossings.distance();
      news.report(site.problem, site.slot, seeds.values[row]);
      if (seeds.rough != nullptr) {
        seeds.rough[row] = seeds.values[row];
      }
      if (seeds.carried != nullptr) {
        seeds.carried[row] = crossings.carried();
      }
    }
  }
};

}  // namespace

template <class AnyBackend>
void find_crossings(const AnyBackend& backend, const Medium& medium, const LevelSet& set,
                    index_t problems, const News& news) {
  for_each_slot_unrolled(backend, "geodesic.crossings", medium.grid, whole(medium.grid), problems,
                         FindCrossings{medium, set, news}, 4);
}

template <class AnyBackend>
void plant_crossings(const AnyBackend& backend, const Medium& medium, const LevelSet& set,
                     const Terms& terms, const Region& region, index_t problems,
                     const LevelSeeds& seeds, const News& news) {
  for_each_slot_unrolled(backend, "geodesic.zero_set", medium.grid, region, problems,
                         PlantCrossings{medium, set, terms, seeds, news}, 16);
}

ZONO_FOR_THIS_BACKEND(find_crossings);
ZONO_FOR_THIS_BACKEND(plant_crossings);

}  // namespace zono::geodesic
