// The pulls of `Line` for a cost, with lanes along the last axis. Roots and quotients set the time,
// so the two ends along an axis share theirs. It rounds as `Line` does.

#include <array>
#include <bit>

#include "geodesic/correction.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "geodesic/cpu/correct_runs.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

#include "geodesic/cpu/tile_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace zono::geodesic::HWY_NAMESPACE {
namespace {

using SlotTag = hn::Rebind<Slot, Tag>;
using Slots = hn::Vec<SlotTag>;
using Mask = hn::Mask<Tag>;

constexpr SlotTag kSlotTag;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(kTag));

template <class T>
using PerLane = std::array<T, kLanes>;

HWY_INLINE Lanes all(double value) { return hn::Set(kTag, value); }

HWY_INLINE Mask are_equal(Slots a, Slots b) {
  const hn::RebindToUnsigned<Tag> words;
  return hn::RebindMask(kTag, hn::Eq(hn::PromoteTo(words, a), hn::PromoteTo(words, b)));
}

HWY_INLINE Slots gathered_words(const std::uint32_t* words, Slots places) {
  return hn::GatherIndex(kSlotTag, words, hn::BitCast(hn::RebindToSigned<SlotTag>(), places));
}

/// There is no gather of bytes, so this takes each from its word.
HWY_INLINE Slots gathered_flags(const bool* flags, Slots slots) {
  static_assert(std::endian::native == std::endian::little);
  const Slots words =
      gathered_words(reinterpret_cast<const std::uint32_t*>(flags), hn::ShiftRight<2>(slots));
  const Slots shifts = hn::ShiftLeft<3>(hn::And(slots, hn::Set(kSlotTag, 3)));
  return hn::And(hn::Shr(words, shifts), hn::Set(kSlotTag, 1));
}

/// The cone on the lines along one axis, seen towards one side.
struct Cone {
  Lanes radius;
  Lanes product;
  double length;

  HWY_INLINE Lanes at(double j) const {
    const Lanes square = radius * radius;
    const Lanes squared = square + all(2 * j) * product + all((j * j) * (length * length));
    return hn::IfThenElseZero(hn::Gt(squared, all(1e-13) * square), hn::Sqrt(squared));
  }
};

/// Second differences at x and at x + e. Those that are not finite do not exist.
struct BendLanes {
  Lanes here;
  Lanes there;
};

HWY_INLINE Lanes with_bends(Lanes remainder, BendLanes bends, Mask has_cone, double length,
                            int dimension) {
  const Mask has_here = hn::IsFinite(bends.here);
  const Mask has_there = hn::IsFinite(bends.there);
  const Lanes here = hn::IfThenElse(has_here, bends.here, bends.there);
  const Lanes there = hn::IfThenElse(has_there, bends.there, here);
  const Lanes rest =
      all(0.5) * hn::Max(hn::Min(here, there), hn::Min(hn::Max(here, there), all(0)));
  const Lanes most = all(kMostHaste / std::sqrt(static_cast<double>(dimension)) * length);
  Lanes sum = remainder + hn::IfThenElse(has_cone, hn::Min(rest, most), rest);
  const Lanes turn = hn::Max(hn::Abs(here), hn::Abs(there));
  if (const Mask fades = hn::Ge(turn, all(kFadesFrom * length)); !hn::AllFalse(kTag, fades)) {
    const Lanes faded = hn::IfThenElseZero(hn::Lt(turn, all(2 * kFadesFrom * length)),
                                           sum * (all(2) - turn / all(kFadesFrom * length)));
    sum = hn::IfThenElse(fades, faded, sum);
  }
  return hn::IfThenElse(hn::Or(has_here, has_there), sum, remainder);
}

/// Adjacent points of one row of a tile. The first lies in the grid.
template <class Axes>
class Run {
 public:
  HWY_INLINE Run(const TiledGrid<Axes>& grid, const Correction& correction, const Site& first)
      : grid_(grid),
        correction_(correction),
        first_(first),
        rows_before_(first.problem * correction.terms.slots),
        own_(hn::Iota(kSlotTag, first.slot)) {
    read_points();
  }

  /// A bit for each point that is a wall, lies past the grid or may be a seed.
  unsigned irregular() const { return irregular_; }

  HWY_INLINE void write_raises(int axis, RealOutput raises) const {
    const Terms& terms = correction_.terms;
    const double length = correction_.seeds.medium.stretch[axis];
    std::array<Slots, 2> ends;
    hn::LoadInterleaved2(kSlotTag,
                         terms.ends[terms.place(first_.problem, first_.slot, axis)].slots.data(),
                         ends[0], ends[1]);
    const Lanes product = hn::LoadU(kTag, ways_[axis].data()) * all(length);
    const std::array cones = {Cone{radius_, product, length},
                              Cone{radius_, hn::Neg(product), length}};
    const std::array next = {cones[0].at(1), cones[1].at(1)};
    const Lanes slope = product / radius_;
    std::array<Lanes, 2> rough;
    for (int side = 0; side < 2 && correction_.rough != nullptr; ++side) {
      rough[side] = rough_at(ends[side], are_equal(ends[side], own_));
    }
    const index_t place = terms.place_in(first_.problem, first_.slot, axis);
    for (int side = 0; side < 2; ++side) {
      const Mask has_cone = is_on_cone(ends[side]);
      Lanes remainder =
          hn::IfThenElseZero(has_cone, next[side] - radius_ - (side == 0 ? slope : hn::Neg(slope)));
      if (correction_.rough != nullptr) {
        BendLanes bends = bends_along(axis, side, rough);
        const Lanes of_cone_here = next[1 - side] - all(2) * radius_ + next[side];
        const Lanes of_cone_there = radius_ - all(2) * next[side] + cones[side].at(2);
        bends.here -= hn::IfThenElseZero(has_cone, of_cone_here);
        bends.there -= hn::IfThenElseZero(has_cone, of_cone_there);
        remainder = with_bends(remainder, bends, has_cone, length, grid_.axes());
      }
      const Lanes pull = hn::Min(remainder, all(most_pull(grid_.axes(), 0.0) * length));
      PerLane<double> numbers;
      hn::StoreU(hn::IfThenZeroElse(are_equal(ends[side], own_), hn::Neg(units_) * pull), kTag,
                 numbers.data());
      for (int lane = 0; lane < kLanes; ++lane) {
        raises.store(2 * (place + lane) + side, numbers[lane]);
      }
    }
  }

 private:
  HWY_INLINE void read_points() {
    const Seeds& seeds = correction_.seeds;
    const Medium& medium = seeds.medium;
    const int last = grid_.axes() - 1;
    const index_t index = grid_.index_of(first_.point);
    const int inside = grid_.extents[last] - first_.point[last];
    PerLane<double> units;
    PerLane<Label> labels{};
    Position<Axes> point = position_of<Axes>(first_.point);
    Position<Axes> source{};
    Label known = kNoLabel;
    for (int lane = 0; lane < kLanes; ++lane, ++point[last]) {
      const index_t row = rows_before_ + first_.slot + lane;
      const bool is_open = lane < inside && !medium.is_wall(first_.problem, index + lane);
      const bool is_owned = seeds.owners != nullptr && seeds.owners[row] != kNoLabel;
      irregular_ |= static_cast<unsigned>(!is_open || is_owned) << lane;
      units[lane] = is_open ? medium.spacing * medium.cost(first_.problem, index + lane) : 1;
      labels[lane] = is_open && seeds.has_cones ? seeds.cone_at(first_.problem, row) : kNoLabel;
      if (labels[lane] != kNoLabel && labels[lane] != known) {
        known = labels[lane];
        source = seeds.sources.position(grid_, medium, first_.problem, source_of(known));
      }
      const Position<Axes> way = grid_.shortest(point - source);
      grid_.axes.each([&](int axis) {
        ways_[axis][lane] = labels[lane] == kNoLabel ? 0 : way[axis] * medium.stretch[axis];
      });
    }
    units_ = hn::LoadU(kTag, units.data());
    labels_ = hn::LoadU(kSlotTag, labels.data());
    Lanes square = all(0);
    for (int axis = 0; axis <= last; ++axis) {
      const Lanes way = hn::LoadU(kTag, ways_[axis].data());
      square += way * way;
    }
    radius_ = hn::Sqrt(square);
    const Mask is_near = hn::AndNot(are_equal(labels_, hn::Set(kSlotTag, kNoLabel)),
                                    hn::Lt(radius_, all(grid_.axes())));
    irregular_ |= bits_of(kTag, is_near);
  }

  HWY_INLINE Mask is_on_cone(Slots ends) const {
    const Mask has_cone = hn::Gt(radius_, all(0));
    const Label* labels = correction_.seeds.labels;
    return labels == nullptr
               ? has_cone
               : hn::And(has_cone, are_equal(gathered_words(labels + rows_before_, ends), labels_));
  }

  HWY_INLINE Lanes rough_at(Slots slots, Mask is_absent) const {
    Lanes rough = gathered(correction_.rough + rows_before_, slots);
    if (const bool* is_inside = correction_.is_inside; is_inside != nullptr) {
      const Slots own = hn::PromoteTo(
          kSlotTag,
          hn::LoadU(hn::Rebind<std::uint8_t, Tag>(),
                    reinterpret_cast<const std::uint8_t*>(is_inside) + rows_before_ + first_.slot));
      const Mask is_on_same_side = are_equal(gathered_flags(is_inside + rows_before_, slots), own);
      rough = hn::IfThenElse(is_on_same_side, rough, hn::Neg(rough));
    }
    return hn::IfThenElse(is_absent, all(kUnreached), rough);
  }

  /// Of the points so many steps along an axis. One outside the grid is the point itself.
  HWY_INLINE Slots slots_at(int axis, int steps) const {
    Point point = first_.point;
    point[axis] += steps;
    if (axis < grid_.axes() - 1) {
      const Slot first = grid_.find(point);
      return first == kNoSlot ? own_ : hn::Iota(kSlotTag, first);
    }
    PerLane<Slot> slots;
    for (int lane = 0; lane < kLanes; ++lane, ++point[axis]) {
      const bool is_in_run =
          lane + steps >= 0 && lane + steps < kLanes && point[axis] < grid_.extents[axis];
      const Slot found = is_in_run ? first_.slot + lane + steps : grid_.find(point);
      slots[lane] = found == kNoSlot ? first_.slot + lane : found;
    }
    return hn::LoadU(kSlotTag, slots.data());
  }

  HWY_INLINE BendLanes bends_along(int axis, int side, const std::array<Lanes, 2>& ends) const {
    const Slots slots = slots_at(axis, 2 - 4 * side);
    // On a period of two points, the point itself is rightly the one after next.
    const bool may_leave = !grid_.is_periodic(axis);
    const Lanes far =
        rough_at(slots, hn::And(are_equal(slots, own_), hn::FirstN(kTag, may_leave ? kLanes : 0)));
    const Lanes own = hn::LoadU(kTag, correction_.rough + rows_before_ + first_.slot);
    const Lanes inverse_units = all(1) / units_;
    return {((ends[1 - side] - own) + (ends[side] - own)) * inverse_units,
            ((own - ends[side]) + (far - ends[side])) * inverse_units};
  }

  const TiledGrid<Axes>& grid_;
  const Correction& correction_;
  const Site& first_;
  index_t rows_before_;
  Slots own_;
  Slots labels_;
  Lanes units_;
  Lanes radius_;
  std::array<PerLane<double>, Axes::kMost> ways_;
  unsigned irregular_ = 0;
};

template <class Axes>
HWY_FLATTEN void correct_tile_in(const TiledGrid<Axes> grid, const CostCorrection& step,
                                 index_t problem, std::uint32_t tile) {
  const Point position = grid.position_of_tile(tile);
  const auto site_at = [&](Slot place) {
    return Site{problem, tile << kCpuTileBits | place, grid.point_in(position, place)};
  };
  const bool has_runs = grid.side(grid.axes() - 1) >= kLanes;
  for (Slot place = 0; place < kTileSize; place += kLanes) {
    const Site first = site_at(place);
    unsigned irregular = (1U << kLanes) - 1;
    if (has_runs && grid.contains(first.point)) {
      const Run<Axes> run(grid, step.correction, first);
      for (int axis = 0; axis < grid.axes(); ++axis) {
        run.write_raises(axis, step.raises);
      }
      if (step.values != nullptr) {
        hn::StoreU(all(kUnreached), kTag,
                   step.values + problem * step.correction.terms.slots + first.slot);
      }
      irregular = run.irregular();
    }
    for (; irregular != 0; irregular &= irregular - 1) {
      step.correct_one(site_at(place + lowest_bit(irregular)));
    }
  }
}

void correct_tile(const CostCorrection& step, index_t problem, std::uint32_t tile) {
  const TiledGrid<>& grid = step.correction.terms.grid;
  with_small_size<kMaxDimension, 2, 3>(grid.axes(), [&]<class Axes>(const Axes&) {
    correct_tile_in(grid.as<Axes>(), step, problem, tile);
  });
}

}  // namespace
}  // namespace zono::geodesic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::geodesic {

HWY_EXPORT(correct_tile);

void correct_runs(const CpuBackend& cpu, const CostCorrection& step, const Region& region,
                  index_t problems) {
  const auto take = [&](index_t item) {
    const auto listed = static_cast<std::uint32_t>(item % region.count);
    HWY_DYNAMIC_DISPATCH(correct_tile)(step, item / region.count,
                                       region.tiles == nullptr ? listed : region.tiles[listed]);
  };
  for_each(cpu, "geodesic.correct_runs", problems * region.count, take, 16 << kCpuTileBits);
}

}  // namespace zono::geodesic
#endif
