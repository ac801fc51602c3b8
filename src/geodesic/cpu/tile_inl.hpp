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

/// `Equation::below` for points with these highest and lowest rates.
HWY_INLINE Lanes below(Lanes value, Lanes highest, Lanes lowest, const Equations& equations) {
  const hn::RebindToUnsigned<Tag> words;
  const Lanes wanted = hn::Min(hn::Mul(highest, hn::Set(kTag, equations.fineness())),
                               hn::Mul(lowest, hn::Set(kTag, kFinest)));
  const auto bits = hn::And(hn::BitCast(words, wanted), hn::Set(words, kExponentBits));
  const Lanes quantum = hn::BitCast(kTag, hn::Sub(hn::Set(words, kInverseBits), bits));
  const Lanes most = hn::Set(kTag, kGreatest);
  const Lanes step =
      hn::Add(hn::Mul(hn::Abs(value), hn::Set(kTag, kUnitBelow)), hn::Set(kTag, 0x1p-1022));
  Lanes next = hn::IfThenElse(hn::Gt(value, most), most, hn::Sub(value, step));
  if (equations.limit != kUnreached) {
    next = hn::Min(next, hn::Add(hn::Set(kTag, equations.limit),
                                 hn::Div(hn::Set(kTag, equations.margin), lowest)));
  }
  const Lanes count = hn::Mul(next, hn::BitCast(kTag, bits));
  return hn::IfThenElse(hn::Gt(hn::Abs(count), hn::Set(kTag, 0x1p52)), next,
                        hn::Mul(hn::Floor(count), quantum));
}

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
      std::array<Lanes, Count::kMost> rates;
      std::array<Lanes, Count::kMost> upwind;
      Lanes highest = hn::Zero(kTag);
      Lanes lowest = hn::Set(kTag, kUnreached);
      Lanes level = lowest;
      for (int k = 0; k < count_(); ++k) {
        const index_t term = term_at(place, k);
        rates[k] = widened(hn::LoadU(hn::Rebind<T, Tag>(), rates_ + term));
        upwind[k] = upwind_lanes(term);
        highest = hn::Max(highest, rates[k]);
        lowest =
            hn::IfThenElse(hn::Gt(rates[k], hn::Zero(kTag)), hn::Min(lowest, rates[k]), lowest);
        level = hn::Min(level, upwind[k]);
      }
      const Lanes trial =
          below(hn::LoadU(kTag, values_ + first_ + place), highest, lowest, equations_);
      Lanes squares = hn::Zero(kTag);
      for (int k = 0; k < count_(); ++k) {
        const Lanes rise = hn::Mul(hn::Max(hn::Sub(trial, upwind[k]), hn::Zero(kTag)), rates[k]);
        squares = hn::Add(hn::Mul(rise, rise), squares);
      }
      for (std::uint32_t left = bits_of(kTag, hn::Ge(squares, hn::Set(kTag, 1))); left != 0;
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
