// The equations of one tile's points. Highway includes this once for each target.

#include <hwy/highway.h>

#include <atomic>

#include "core/math/integers.hpp"
#include "geodesic/equation.hpp"

#if defined(ZONO_GEODESIC_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ZONO_GEODESIC_TILE_INL
#undef ZONO_GEODESIC_TILE_INL
#else
#define ZONO_GEODESIC_TILE_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace zono::geodesic::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#include "core/parallel/masks_inl.hpp"

constexpr int kTileSize = 1 << kCpuTileBits;

/// Places in a tile.
using Order = std::array<std::uint16_t, kTileSize>;

using Tag = hn::CappedTag<double, 1 << Terms::kRunBits>;
using Lanes = hn::Vec<Tag>;

constexpr Tag kTag;

template <class Narrow>
HWY_INLINE Lanes widened(Narrow lanes) {
  if constexpr (std::is_same_v<Narrow, Lanes>) {
    return lanes;
  } else {
    return hn::PromoteTo(kTag, lanes);
  }
}

HWY_INLINE Lanes gathered(const double* values, hn::Vec<hn::Rebind<Slot, Tag>> slots) {
  const auto wide = hn::PromoteTo(hn::RebindToUnsigned<Tag>(), slots);
  return hn::GatherIndex(kTag, values, hn::BitCast(hn::RebindToSigned<Tag>(), wide));
}

template <Real T>
HWY_INLINE Lanes gathered(const T* numbers, hn::Vec<hn::Rebind<std::int32_t, Tag>> places) {
  if constexpr (std::is_same_v<T, float>) {
    return widened(hn::GatherIndex(hn::Rebind<float, Tag>(), numbers, places));
  } else {
    return hn::GatherIndex(kTag, numbers, hn::PromoteTo(hn::RebindToSigned<Tag>(), places));
  }
}

/// What an `Equation` knows of the points in the lanes.
template <class Count>
struct EquationLanes {
  HWY_INLINE explicit EquationLanes(const Count& count) : count(count) {}

  Count count;
  std::array<Lanes, Count::kMost> rates;
  std::array<Lanes, Count::kMost> upwind;
  Lanes lowest_rate;
  Lanes quanta;
  Lanes quantum;

  /// Once the rates are there.
  HWY_INLINE void find_quantum(const Equations& equations) {
    Lanes highest = hn::Zero(kTag);
    lowest_rate = hn::Set(kTag, kUnreached);
    for (int k = 0; k < count(); ++k) {
      highest = hn::Max(highest, rates[k]);
      lowest_rate = hn::IfThenElse(hn::Gt(rates[k], hn::Zero(kTag)), hn::Min(lowest_rate, rates[k]),
                                   lowest_rate);
    }
    const hn::RebindToUnsigned<Tag> words;
    const Lanes wanted = hn::Min(hn::Mul(highest, hn::Set(kTag, equations.fineness())),
                                 hn::Mul(lowest_rate, hn::Set(kTag, kFinest)));
    const auto bits = hn::And(hn::BitCast(words, wanted), hn::Set(words, kExponentBits));
    quanta = hn::BitCast(kTag, bits);
    quantum = hn::BitCast(kTag, hn::Sub(hn::Set(words, kInverseBits), bits));
  }

  HWY_INLINE Lanes down(Lanes value) const {
    const Lanes number = hn::Mul(value, quanta);
    return hn::IfThenElse(hn::Gt(hn::Abs(number), hn::Set(kTag, 0x1p52)), value,
                          hn::Mul(hn::Floor(number), quantum));
  }

  HWY_INLINE Lanes up(Lanes value) const { return hn::Neg(down(hn::Neg(value))); }

  HWY_INLINE Lanes below(Lanes value, const Equations& equations) const {
    const Lanes most = hn::Set(kTag, kGreatest);
    const Lanes step =
        hn::Add(hn::Mul(hn::Abs(value), hn::Set(kTag, kUnitBelow)), hn::Set(kTag, 0x1p-1022));
    Lanes next = hn::IfThenElse(hn::Gt(value, most), most, hn::Sub(value, step));
    if (equations.limit != kUnreached) {
      next = hn::Min(next, hn::Add(hn::Set(kTag, equations.limit),
                                   hn::Div(hn::Set(kTag, equations.margin), lowest_rate)));
    }
    return down(next);
  }

  HWY_INLINE Lanes squares(Lanes value) const {
    Lanes sum = hn::Zero(kTag);
    for (int k = 0; k < count(); ++k) {
      const Lanes rise = hn::Mul(hn::Max(hn::Sub(value, upwind[k]), hn::Zero(kTag)), rates[k]);
      sum = hn::Add(hn::Mul(rise, rise), sum);
    }
    return sum;
  }

  HWY_INLINE auto is_at_or_above_root(Lanes value) const {
    return hn::Ge(squares(value), hn::Set(kTag, 1));
  }

  /// `estimate_root`, without a loop: a term counts if its end lies below the root.
  HWY_INLINE Lanes estimate_root() const {
    const Lanes unreached = hn::Set(kTag, kUnreached);
    Lanes least = unreached;
    for (int k = 0; k < count(); ++k) {
      least =
          hn::Min(least, hn::IfThenElse(hn::Gt(rates[k], hn::Zero(kTag)), upwind[k], unreached));
    }
    Lanes weights = hn::Zero(kTag);
    Lanes first = weights;
    Lanes room = hn::Set(kTag, 1);
    for (int k = 0; k < count(); ++k) {
      const auto counts =
          hn::And(hn::Lt(upwind[k], unreached), hn::Lt(squares(upwind[k]), hn::Set(kTag, 1)));
      const Lanes rate = hn::IfThenElseZero(counts, hn::Mul(rates[k], quantum));
      const Lanes gap = hn::IfThenElseZero(counts, hn::Mul(hn::Sub(upwind[k], least), rates[k]));
      weights = hn::MulAdd(rate, rate, weights);
      first = hn::MulAdd(rate, gap, first);
      room = hn::NegMulAdd(gap, gap, room);
    }
    const Lanes discriminant = hn::MulAdd(first, first, hn::Mul(weights, room));
    return hn::MulAdd(hn::Add(first, hn::Sqrt(discriminant)), hn::Div(quantum, weights), least);
  }
};

/// The root of the quadratic, as near as its formula gets; or `bound` if no term lies below that.
template <class Count>
ZONO_INLINE double estimate_root(const Count& count, const Equation<Count>& equation,
                                 const typename Equation<Count>::Numbers& upwind, double bound) {
  double least = kUnreached;
  count.each([&](int k) { least = equation.rates()[k] > 0 ? lower_of(upwind[k], least) : least; });
  while (least < bound) {
    double weights = 0;
    double first = 0;
    double second = 0;
    double highest = least;
    count.each([&](int k) {
      const bool counts = upwind[k] < bound && equation.rates()[k] > 0;
      const double rate = counts ? equation.rates()[k] * equation.quantum() : 0;
      const double gap = counts ? (upwind[k] - least) * equation.rates()[k] : 0;
      weights += rate * rate;
      first += rate * gap;
      second += gap * gap;
      highest = counts && upwind[k] > highest ? upwind[k] : highest;
    });
    const double discriminant = first * first + weights * (1 - second);
    const double rise = (first + std::sqrt(discriminant > 0 ? discriminant : 0)) / weights;
    if (const double root = least + rise * equation.quantum();
        discriminant > 0 && root >= highest) {
      return root;
    }
    bound = highest;
  }
  return kUnreached;
}

template <Real T, class Count>
class TileEquations {
 public:
  TileEquations(const Equations& equations, const Count& count, double* values, std::uint32_t tile)
      : equations_(equations), count_(count) {
    const Terms& terms = equations.terms;
    const index_t row = index_t{tile} << kCpuTileBits;
    const index_t problem = row / terms.slots;
    first_ = static_cast<Slot>(row % terms.slots);
    values_ = values + problem * terms.slots;
    ends_ = terms.ends + terms.place(problem, first_, 0);
    rates_ = static_cast<const T*>(terms.rates.address(terms.place(problem, first_, 0)));
    if (const Raises& raises = equations.raises; !raises.data.is_null()) {
      const index_t place = terms.place_in(raises.is_shared ? 0 : problem, first_, 0);
      raises_ = static_cast<const T*>(raises.data.address(2 * place));
    }
    is_free_ = equations.is_free == nullptr ? nullptr : equations.is_free + row;
  }

  const TiledGrid<>& grid() const { return equations_.terms.grid; }

  /// The slot of place 0.
  Slot first() const { return first_; }

  const double* values() const { return values_ + first_; }

  /// The length of the point's shortest term, or 0 if it has none.
  double step_at(int place) const {
    double highest = 0;
    count_.each([&](int k) { highest = greater<double>(highest, rates_[term_at(place, k)]); });
    return highest > 0 ? 1 / highest : 0;
  }

  /// No end above this value can lower any point.
  double ceiling() const {
    Lanes highest = hn::Set(kTag, -kUnreached);
    for (int place = 0; place < kTileSize; place += static_cast<int>(hn::Lanes(kTag))) {
      highest = hn::Max(highest, hn::LoadU(kTag, values() + place));
    }
    const hn::ScalableTag<T> tag;
    auto least_raise = hn::Zero(tag);
    const int raises = raises_ == nullptr ? 0 : 2 * kTileSize * count_();
    for (int i = 0; i < raises; i += static_cast<int>(hn::Lanes(tag))) {
      least_raise = hn::Min(least_raise, hn::LoadU(tag, raises_ + i));
    }
    return hn::GetLane(hn::MaxOfLanes(kTag, highest)) -
           hn::GetLane(hn::MinOfLanes(tag, least_raise));
  }

  ZONO_INLINE void prefetch_terms(int place) const {
    prefetch(values() + place);
    count_.each([&](int k) {
      const index_t term = term_at(place, k);
      prefetch(ends_ + term);
      prefetch(rates_ + term);
      if (raises_ != nullptr) {
        prefetch(raises_ + 2 * term);
      }
    });
  }

  /// Calls `mark(place, lowest end)` for the points that can fall. Their ends in other tiles may
  /// be falling too, but any value that a lane finds there will do.
  template <class Mark>
  void find_loose(const Mark& mark) const {
    for (int place = 0; place < kTileSize; place += static_cast<int>(hn::Lanes(kTag))) {
      EquationLanes<Count> equation(count_);
      Lanes level = hn::Set(kTag, kUnreached);
      for (int k = 0; k < count_(); ++k) {
        const index_t term = term_at(place, k);
        equation.rates[k] = widened(hn::LoadU(hn::Rebind<T, Tag>(), rates_ + term));
        equation.upwind[k] = upwind_lanes(term);
        level = hn::Min(level, equation.upwind[k]);
      }
      equation.find_quantum(equations_);
      const Lanes trial = equation.below(hn::LoadU(kTag, values() + place), equations_);
      for (std::uint32_t left = bits_of(kTag, equation.is_at_or_above_root(trial)); left != 0;
           left &= left - 1) {
        if (const int lane = lowest_bit(left); is_free_ == nullptr || is_free_[place + lane]) {
          mark(place + lane, hn::ExtractLane(level, lane));
        }
      }
    }
  }

  /// Solves a point's equation, and tells whether its value has fallen.
  ZONO_INLINE bool lower(int place) const {
    const Equation<Count> equation = equation_at(place);
    const Numbers upwind = upwind_at(place);
    const double before = values_[first_ + place];
    double value = before;
    double trial = equation.below(before);
    if (equation.squares(trial, upwind) < 1 || (is_free_ != nullptr && !is_free_[place])) {
      return false;
    }
    // If the formula ends a quantum too high, the next search finds the point again.
    const double guess = equation.up(estimate_root(count_, equation, upwind, before));
    if (guess <= trial && equation.squares(guess, upwind) >= 1) {
      value = guess;
    } else {
      while (equation.step(upwind, value, trial)) {
      }
    }
    if (value < before) {
      std::atomic_ref(values_[first_ + place]).store(value, std::memory_order_relaxed);
    }
    return value < before;
  }

  /// `lower` and `for_each_higher_end` for the first `count` of a vector's worth of places, all of
  /// which must lie in the tile. Calls `fell(place, value)` and `may_fall(slot, value)`.
  template <class Fell, class MayFall>
  HWY_INLINE void lower_together(const std::int32_t* places, int count, const Fell& fell,
                                 const MayFall& may_fall) const {
    constexpr int kRun = 1 << Terms::kRunBits;
    constexpr int kEnds = 2 * Count::kMost;
    static_assert(kEnds * kRun <= 64);
    const hn::Rebind<std::int32_t, Tag> narrow;
    const hn::RebindToSigned<Tag> wide;
    const auto own = hn::LoadU(narrow, places);
    const auto in_run = hn::And(own, hn::Set(narrow, kRun - 1));
    const auto terms = hn::Add(hn::Mul(hn::Sub(own, in_run), hn::Set(narrow, count_())), in_run);

    EquationLanes<Count> equation(count_);
    std::array<std::array<std::int64_t, kRun>, kEnds> slots;
    std::array<Lanes, kEnds> heights;
    for (int k = 0; k < Count::kMost; ++k) {
      const auto* const ends = reinterpret_cast<const std::int64_t*>(ends_ + k * kRun);
      const auto pairs = hn::GatherIndex(wide, ends, hn::PromoteTo(wide, terms));
      equation.rates[k] = gathered(rates_ + k * kRun, terms);
      std::array<Lanes, 2> raised;
      std::array<Lanes, 2> raises = {hn::Zero(kTag), hn::Zero(kTag)};
      for (int side = 0; raises_ != nullptr && side < 2; ++side) {
        raises[side] = gathered(raises_ + 2 * k * kRun + side, hn::Add(terms, terms));
      }
      for (int side = 0; side < 2; ++side) {
        const auto end =
            hn::And(side == 0 ? pairs : hn::ShiftRight<32>(pairs), hn::Set(wide, kNoSlot));
        hn::StoreU(end, wide, slots[2 * k + side].data());
        const Lanes height = hn::GatherIndex(kTag, values_, end);
        raised[side] = hn::Add(height, raises[side]);
        heights[2 * k + side] = hn::Add(height, hn::Abs(raises[1 - side]));
      }
      equation.upwind[k] = hn::Min(raised[0], raised[1]);
    }
    equation.find_quantum(equations_);
    const Lanes trial = equation.below(gathered(values(), own), equations_);
    const Lanes guess = equation.up(equation.estimate_root());
    std::uint32_t loose = bits_of(kTag, equation.is_at_or_above_root(trial)) & ((1U << count) - 1);
    for (int lane = 0; is_free_ != nullptr && lane < count; ++lane) {
      loose &= is_free_[places[lane]] ? ~0U : ~(1U << lane);
    }
    const std::uint32_t solved =
        loose & bits_of(kTag, hn::And(hn::Le(guess, trial), equation.is_at_or_above_root(guess)));

    std::array<double, kRun> guesses;
    hn::StoreU(guess, kTag, guesses.data());
    std::uint64_t higher = 0;
    for (int end = 0; end < kEnds; ++end) {
      higher |= std::uint64_t{solved & bits_of(kTag, hn::Gt(heights[end], guess))} << end * kRun;
    }
    for (std::uint32_t left = solved; left != 0; left &= left - 1) {
      const int lane = lowest_bit(left);
      std::atomic_ref(values_[first_ + places[lane]])
          .store(guesses[lane], std::memory_order_relaxed);
      fell(places[lane], guesses[lane]);
    }
    for (; higher != 0; higher &= higher - 1) {
      const int bit = std::countr_zero(higher);
      may_fall(static_cast<Slot>(slots[bit / kRun][bit % kRun]), guesses[bit % kRun]);
    }
    // The formula's rounding has missed these.
    for (std::uint32_t left = loose & ~solved; left != 0; left &= left - 1) {
      if (const int place = places[lowest_bit(left)]; lower(place)) {
        fell(place, values()[place]);
        for_each_higher_end(place, [&](Slot end) { may_fall(end, values()[place]); });
      }
    }
  }

  /// Calls `body(slot)` for the point's ends that may fall with it. They are the points that read
  /// it, or nearly so: `find_loose` finds the others.
  template <class Body>
  ZONO_INLINE void for_each_higher_end(int place, const Body& body) const {
    const double value = values()[place];
    count_.each([&](int k) {
      const index_t term = term_at(place, k);
      each<2>([&](int side) {
        const Slot end = ends_[term].slots[side];
        const double slack = raises_ == nullptr ? 0 : std::abs(raises_[2 * term + 1 - side]);
        if (value_at(end) > value - slack) {
          body(end);
        }
      });
    });
  }

 private:
  using Numbers = Equation<Count>::Numbers;

  ZONO_INLINE index_t term_at(int place, int k) const {
    return Terms::place_among(place, k, count_());
  }

  /// Other cores write the tiles around.
  ZONO_INLINE double value_at(Slot slot) const {
    return std::atomic_ref(values_[slot]).load(std::memory_order_relaxed);
  }

  ZONO_INLINE Equation<Count> equation_at(int place) const {
    Numbers rates;
    count_.each([&](int k) { rates[k] = rates_[term_at(place, k)]; });
    return {count_, rates, equations_};
  }

  ZONO_INLINE Numbers upwind_at(int place) const {
    Numbers upwind;
    count_.each([&](int k) {
      const index_t term = term_at(place, k);
      double forward = value_at(ends_[term].slots[0]);
      double backward = value_at(ends_[term].slots[1]);
      if (raises_ != nullptr) {
        forward += raises_[2 * term];
        backward += raises_[2 * term + 1];
      }
      upwind[k] = lower_of(forward, backward);
    });
    return upwind;
  }

  HWY_INLINE Lanes upwind_lanes(index_t term) const {
    hn::Vec<hn::Rebind<Slot, Tag>> ahead;
    hn::Vec<hn::Rebind<Slot, Tag>> behind;
    hn::LoadInterleaved2(hn::Rebind<Slot, Tag>(), ends_[term].slots.data(), ahead, behind);
    Lanes forward = gathered(values_, ahead);
    Lanes backward = gathered(values_, behind);
    if (raises_ != nullptr) {
      hn::Vec<hn::Rebind<T, Tag>> first;
      hn::Vec<hn::Rebind<T, Tag>> second;
      hn::LoadInterleaved2(hn::Rebind<T, Tag>(), raises_ + 2 * term, first, second);
      forward = hn::Add(forward, widened(first));
      backward = hn::Add(backward, widened(second));
    }
    return hn::Min(forward, backward);
  }

  const Equations& equations_;
  Count count_;
  Slot first_;
  double* values_;
  const Ends* ends_;
  const T* rates_;
  const T* raises_ = nullptr;
  const bool* is_free_;
};

}  // namespace zono::geodesic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
