// The solver of the CPU. A core settles one tile at a time, in its cache. Each point waits for the
// root of the one before it, so the time is set by how often a point is solved: sweeps go along
// the front's direction, and skip the points whose ends have not fallen.

#include <algorithm>
#include <numeric>

#include "core/math/integers.hpp"
#include "geodesic/cpu/tile_queue.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "geodesic/cpu/relax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/parallel/vectorised.hpp"

HWY_BEFORE_NAMESPACE();
namespace zono::geodesic::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kTileSize = 1 << kCpuTileBits;

using Order = std::array<std::uint16_t, kTileSize>;

/// The places by the sum of their coordinates. Those of one diagonal do not wait for each other.
Order diagonals_of(const TiledGrid<>& grid) {
  std::array<int, kTileSize> sums{};
  std::array<int, kTileSize + 1> starts{};
  for (int place = 0; place < kTileSize; ++place) {
    const Point at = grid.position_in_tile(place);
    sums[place] = std::accumulate(at.begin(), at.end(), 0);
    ++starts[sums[place] + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Order order;
  for (int place = 0; place < kTileSize; ++place) {
    order[starts[sums[place]]++] = place;
  }
  return order;
}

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
class TileVisit {
 public:
  TileVisit(const Equations& equations, const Count& count, const Order& diagonals, double* values,
            std::uint32_t tile)
      : equations_(equations), count_(count), diagonals_(diagonals) {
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

  /// Tells whether the tile has settled. In a current, that is not worth doing before others move.
  bool relax(const CpuBackend& cpu, Changes& changes) {
    constexpr int kSweepsInTurn = 4;
    const int most_sweeps =
        equations_.has_current ? kSweepsInTurn : std::numeric_limits<int>::max();
    int sweeps = 0;
    // A point's ends are the points that read it, or nearly so. The search finds the others.
    has_fallen_ = true;
    while (sweeps < most_sweeps && std::exchange(has_fallen_, false) && find_loose()) {
      for (; loose_count_ > 0 && sweeps < most_sweeps; ++sweeps) {
        const bool is_reached = sweeps % 2 == 1 && loose_count_ > kTileSize / 32;
        is_reached ? sweep(by_value(), 0) : sweep(diagonals_, mirror_for_lowest());
        cpu.poll();
      }
    }
    for (int place = 0; place < kTileSize; ++place) {
      if (has_changed_[place]) {
        add_change(changes, equations_.terms.grid, place, level_of(values_[first_ + place]));
      }
    }
    return sweeps < most_sweeps;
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

  /// Marks the points that can fall. Their ends in other tiles may be falling too, but any value
  /// that a lane finds there will do.
  bool find_loose() {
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
      std::array<std::uint8_t, 8> bits{};
      hn::StoreMaskBits(kTag, hn::Ge(squares, hn::Set(kTag, 1)), bits.data());
      for (std::uint32_t left = bits[0]; left != 0; left &= left - 1) {
        if (const int lane = lowest_bit(left); is_free_ == nullptr || is_free_[place + lane]) {
          mark(place + lane, hn::ExtractLane(level, lane));
        }
      }
    }
    return loose_count_ > 0;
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

  ZONO_INLINE void mark(int place, double level) {
    loose_count_ += is_loose_[place] ? 0 : 1;
    is_loose_[place] = true;
    levels_[place] = level;
  }

  /// Turns the diagonals so that they start in the corner nearest to the lowest news. Once that
  /// makes little progress, each corner has its turn.
  int mirror_for_lowest() {
    const TiledGrid<>& grid = equations_.terms.grid;
    int lowest = 0;
    double level = kUnreached;
    for (int place = 0; place < kTileSize; ++place) {
      if (is_loose_[place] && levels_[place] < level) {
        level = levels_[lowest = place];
      }
    }
    int mirror = 0;
    int shift = 0;
    for (int axis = grid.axes() - 1; axis >= 0; shift += grid.side_bits[axis--]) {
      const int bits = (grid.side(axis) - 1) << shift;
      const bool is_far = 2 * (lowest & bits) > bits;
      mirror |= is_far != ((turn_ >> axis & 1) != 0) ? bits : 0;
    }
    ++turn_;
    return mirror;
  }

  /// Nearly: into twice as many buckets as there are places.
  const Order& by_value() {
    constexpr int kBuckets = 2 * kTileSize;
    const double* own = values_ + first_;
    double low = kUnreached;
    double high = -kUnreached;
    for (int place = 0; place < kTileSize; ++place) {
      low = lower_of(own[place], low);
      high = own[place] != kUnreached && own[place] > high ? own[place] : high;
    }
    const double scale = (kBuckets - 1) / (high - low);
    Order buckets;
    std::array<std::uint16_t, kBuckets + 1> starts{};
    for (int place = 0; place < kTileSize; ++place) {
      buckets[place] = static_cast<int>(lower_of((own[place] - low) * scale, kBuckets - 1));
      ++starts[buckets[place] + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const int place : diagonals_) {
      sorted_[starts[buckets[place]]++] = place;
    }
    return sorted_;
  }

  void sweep(const Order& order, int mirror) {
    for (const int listed : order) {
      if (const int place = listed ^ mirror; is_loose_[place]) {
        is_loose_[place] = false;
        --loose_count_;
        lower(place);
      }
    }
  }

  ZONO_INLINE void lower(int place) {
    const Equation<Count> equation = equation_at(place);
    const Numbers upwind = upwind_at(place);
    const double before = values_[first_ + place];
    double value = before;
    double trial = equation.below(before);
    if (equation.squares(trial, upwind) < 1 || (is_free_ != nullptr && !is_free_[place])) {
      return;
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
      has_fallen_ = true;
      has_changed_[place] = true;
      mark_ends(place, value);
    }
  }

  ZONO_INLINE void mark_ends(int place, double value) {
    count_.each([&](int k) {
      const index_t term = term_at(place, k);
      each<2>([&](int side) {
        const Slot end = ends_[term].slots[side];
        const double slack = raises_ == nullptr ? 0 : std::abs(raises_[2 * term + 1 - side]);
        if (end - first_ < kTileSize && value_at(end) > value - slack) {
          mark(static_cast<int>(end - first_), value);
        }
      });
    });
  }

  const Equations& equations_;
  Count count_;
  const Order& diagonals_;
  Slot first_;
  double* values_;
  const Ends* ends_;
  const T* rates_;
  const T* raises_ = nullptr;
  const bool* is_free_;

  std::array<bool, kTileSize> is_loose_{};
  std::array<bool, kTileSize> has_changed_{};
  int loose_count_ = 0;
  bool has_fallen_ = false;

  /// Of the news for each loose point.
  std::array<double, kTileSize> levels_;

  Order sorted_;
  int turn_ = 0;
};

template <Real T>
// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes in a template.
void relax(const CpuBackend& cpu, const Equations& equations, TileQueue& queue, double* values) {
  constexpr int kMostTerms = 21;
  const Order diagonals = diagonals_of(equations.terms.grid);
  with_small_size<kMostTerms, 2, 3, 6>(equations.terms.count, [&]<class Count>(const Count& count) {
    queue.drain([&](std::uint32_t tile, Changes& changes) {
      return TileVisit<T, Count>(equations, count, diagonals, values, tile).relax(cpu, changes);
    });
  });
}

ZONO_INSTANTIATE_VECTORISED(relax);

}  // namespace
}  // namespace zono::geodesic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::geodesic {
namespace {

ZONO_DISPATCH_VECTORISED(relax);

}  // namespace

void solve(const CpuBackend& cpu, const Equations& equations, index_t problems, const News& news,
           double* values) {
  const Terms& terms = equations.terms;
  const Course course{terms.grid,    problems,      terms.is_shared,
                      terms.readers, terms.reaches, equations.has_current};
  TileQueue queue(cpu, course, news);
  terms.rates.is_wide() ? relax<double>(cpu, equations, queue, values)
                        : relax<float>(cpu, equations, queue, values);
}

}  // namespace zono::geodesic
#endif
