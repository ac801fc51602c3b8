#pragma once

// Second order, as a deferred correction. With u(x + e) = u(x) + grad u . e + remainder, an end
// gives the true slope once it is lowered by that remainder. A first pass takes the remainder of
// the cone |y - source| in the metric at x, which holds the singularity. A second adds that of
// u - cone, from the first pass's second differences.

#include <functional>

#include "geodesic/equation.hpp"
#include "geodesic/line.hpp"
#include "geodesic/sources.hpp"

namespace zono::geodesic {

struct Correction {
  Terms terms;
  Seeds seeds;

  /// The first pass's values, by problem and slot; null in that pass.
  const double* rough = nullptr;

  /// If not null, values count as negative where this is.
  const bool* is_inside = nullptr;
};

/// x - e, x, x + e and x + 2 e.
using LineSlots = std::array<Slot, 4>;

/// The first pass's second differences around one point.
class Bends {
 public:
  /// `first` is the problem's first row.
  ZONO_INLINE Bends(const Correction& correction, index_t first, Slot slot, double unit)
      : correction_(correction), first_(first), slot_(slot), inverse_unit_(1 / unit) {}

  ZONO_INLINE void add_to(Line& line, const LineSlots& slots) const {
    const double own = correction_.rough[first_ + slot_];
    const double end = value(slots[2]);
    line.bend_here = ((value(slots[0]) - own) + (end - own)) * inverse_unit_;
    line.bend_there = ((own - end) + (value(slots[3]) - end)) * inverse_unit_;
    line.has_here = std::isfinite(line.bend_here);
    line.has_there = std::isfinite(line.bend_there);
  }

 private:
  /// No branch stands between the loads, so all are under way at once.
  ZONO_INLINE double value(Slot slot) const {
    const index_t row = first_ + (slot == kNoSlot ? slot_ : slot);
    const double rough = correction_.rough[row];
    const bool* is_inside = correction_.is_inside;
    const bool is_across = is_inside != nullptr && is_inside[row] != is_inside[first_ + slot_];
    const double signed_rough = is_across ? -rough : rough;
    return slot == kNoSlot ? kUnreached : signed_rough;
  }

  const Correction& correction_;
  index_t first_;
  Slot slot_;
  double inverse_unit_;
};

/// The lines through one point that is no wall.
template <class Axes>
class Lines {
 public:
  ZONO_INLINE Lines(const TiledGrid<Axes>& grid, const Correction& correction, index_t problem,
                    Slot slot, const Point& point)
      : grid_(grid),
        correction_(correction),
        first_(problem * correction.terms.slots),
        slot_(slot),
        point_(point),
        norm_(correction.seeds.medium.norm(grid.axes, problem, grid.index_of(point))),
        bends_(correction, first_, slot, norm_.unit) {
    const Seeds& seeds = correction.seeds;
    label_ = seeds.has_cones ? seeds.cone_at(problem, first_ + slot) : kNoLabel;
    if (label_ != kNoLabel) {
      way_ = seeds.sources.way_to(grid, seeds.medium, problem, source_of(label_), point);
      radius_ = norm_.radius(way_);
    }
  }

  ZONO_INLINE const Norm<Axes>& norm() const { return norm_; }
  ZONO_INLINE Label label() const { return label_; }
  ZONO_INLINE const Position<Axes>& way() const { return way_; }

  /// Calls `body(term, move, weight, slope)` for each term whose end upwind of the cone is in the
  /// grid. The weights times the squared slopes of all terms add up to 1.
  template <class Body>
  ZONO_INLINE void for_each_inside(const Body& body) const {
    const Terms& terms = correction_.terms;
    ZONO_NO_UNROLL
    for (int term = 0; term < terms.count; ++term) {
      const index_t place = terms.place(first_ / terms.slots, slot_, term);
      const Point offset = terms.offset(grid_.axes, place, term);
      const Position<Axes> move = position_of<Axes>(offset);
      const double slope = dot(way_, norm_.form * move) / radius_;
      if (grid_.find(moved(point_, offset, slope > 0 ? -1 : 1)) != kNoSlot) {
        const double rate = terms.rates[place] * norm_.unit;
        body(term, move, rate * rate, slope);
      }
    }
  }

  /// 1 at a point that lacks no such end, whatever walls hide.
  ZONO_INLINE double share_inside() const {
    double share = 0;
    int lacking = correction_.terms.count;
    for_each_inside([&](int /*term*/, const Position<Axes>& /*move*/, double weight, double slope) {
      share += weight * slope * slope;
      --lacking;
    });
    return lacking > 0 ? share : 1;
  }

  /// As a seed at the grid's edge; infinite if it is none.
  ZONO_INLINE double penalty_at_edge() const {
    const bool may_be_one = correction_.terms.offsets != nullptr && radius_ > 0 &&
                            is_within(way_, edge_reach(grid_.axes()));
    return may_be_one ? edge_penalty(share_inside(), trace_of(norm_)) : kUnreached;
  }

  ZONO_INLINE LineSlots slots(const Point& offset, Slot end, Slot opposite) const {
    const bool is_second = correction_.rough != nullptr;
    return {opposite == slot_ ? kNoSlot : opposite, slot_, end,
            is_second ? grid_.find(moved<Axes>(point_, offset, 2)) : kNoSlot};
  }

  /// An end that another source has reached first lies beyond a ridge, and off the cone.
  ZONO_INLINE Line line(const Point& offset, const LineSlots& slots) const {
    const Position<Axes> move = position_of<Axes>(offset);
    const Position<Axes> formed = norm_.form * move;
    const Label* labels = correction_.seeds.labels;
    const bool is_on_cone = labels == nullptr || labels[first_ + slots[2]] == label_;
    Line result{is_on_cone ? radius_ : 0, is_on_cone ? dot(way_, formed) : 0,
                std::sqrt(dot(move, formed)), norm_.current};
    if (correction_.rough != nullptr) {
      bends_.add_to(result, slots);
      if (!result.has_here || !result.has_there) {
        bend_at_unreached(result, slots);
      }
    }
    return result;
  }

 private:
  /// A point that the scheme has not reached counts as one that it reaches very late, by a detour,
  /// for a limit cannot tell them apart.
  ZONO_INLINE void bend_at_unreached(Line& line, const LineSlots& slots) const {
    constexpr double kSteep = 1e30;
    const index_t problem = first_ / correction_.terms.slots;
    if ((!line.has_here && slots[0] != kNoSlot) ||
        (!line.has_there && slots[3] != kNoSlot &&
         !correction_.seeds.medium.is_wall(problem, grid_.index_of(grid_.point_at(slots[3]))))) {
      line.bend_here = kSteep;
      line.has_here = true;
      line.has_there = false;
    }
  }

  const TiledGrid<Axes>& grid_;
  const Correction& correction_;
  index_t first_;
  Slot slot_;
  Point point_;
  Norm<Axes> norm_;
  Bends bends_;
  Label label_;
  Position<Axes> way_{};
  double radius_ = 0;
};

/// The same for a cost, whose lines are the axes and whose form is the spacing's alone.
template <class Axes>
class AxisLines {
 public:
  ZONO_INLINE AxisLines(const TiledGrid<Axes>& grid, const Correction& correction, const Site& site,
                        double unit)
      : grid_(grid),
        correction_(correction),
        site_(site),
        first_(site.problem * correction.terms.slots),
        bends_(correction, first_, site.slot, unit) {
    const Seeds& seeds = correction.seeds;
    label_ = seeds.has_cones ? seeds.cone_at(site.problem, first_ + site.slot) : kNoLabel;
    if (label_ != kNoLabel) {
      way_ = seeds.sources.way_to(grid, seeds.medium, site.problem, source_of(label_), site.point);
      grid.axes.each([&](int axis) { way_[axis] *= seeds.medium.stretch[axis]; });
    }
    radius_ = std::sqrt(dot(way_, way_));
  }

  /// Whether the point may be a seed of its cone.
  ZONO_INLINE bool is_near_source() const { return label_ != kNoLabel && radius_ < grid_.axes(); }

  ZONO_INLINE LineSlots slots(int axis, int side) const {
    const Terms& terms = correction_.terms;
    const Ends ends = terms.ends[terms.place(site_.problem, site_.slot, axis)];
    const Slot opposite = side == 0 ? ends.slots[1] : ends.slots[0];
    Point far = site_.point;
    far[axis] += 2 - 4 * side;
    return {opposite == site_.slot ? kNoSlot : opposite, site_.slot,
            side == 0 ? ends.slots[0] : ends.slots[1],
            correction_.rough != nullptr ? grid_.find(far) : kNoSlot};
  }

  ZONO_INLINE Line line(int axis, int side, const LineSlots& slots) const {
    const Seeds& seeds = correction_.seeds;
    const double length = seeds.medium.stretch[axis];
    const bool is_on_cone = seeds.labels == nullptr || seeds.labels[first_ + slots[2]] == label_;
    Line result{is_on_cone ? radius_ : 0, is_on_cone ? (1 - 2 * side) * way_[axis] * length : 0,
                length};
    if (correction_.rough != nullptr) {
      bends_.add_to(result, slots);
    }
    return result;
  }

 private:
  const TiledGrid<Axes>& grid_;
  const Correction& correction_;
  const Site& site_;
  index_t first_;
  Bends bends_;
  Label label_;
  Position<Axes> way_{};
  double radius_;
};

/// Writes a pass's raises for each problem: the graph's own, less the pulls. Unless `values` is
/// null, it writes the seeds there too.
template <class AnyBackend>
void correct(const AnyBackend& backend, const Correction& correction, const Raises& own,
             const Region& region, index_t problems, RealOutput raises, double* values,
             const News& news);

struct CostCorrection {
  const Correction& correction;
  RealOutput raises;
  double* values;

  /// For the points that vectors leave: walls, those past the grid, and those that may be seeds.
  std::function<void(const Site&)> correct_one;
};

/// The host's way for a cost.
void correct_runs(const CpuBackend& cpu, const CostCorrection& step, const Region& region,
                  index_t problems);

}  // namespace zono::geodesic
