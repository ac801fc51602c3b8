#pragma once

// The equation of one point, solved so that the order of the updates does not matter.
//
// A point's values are multiples of a small power of two, its quantum. Its update is the least such
// value at which the sum of squares, as it is rounded here, is at least 1. That sum rises with the
// value and falls with the ends, as every rounded operation in it is monotone. So the update is
// monotone, and any sequence of steps that never pass it ends at the same, greatest, fixed point.

#include <bit>
#include <cmath>

#include "geodesic/news.hpp"

namespace zono::geodesic {

struct Equations {
  Terms terms;
  Raises raises;

  /// By problem and slot, if not null: only these points may change.
  const bool* is_free = nullptr;

  /// A point takes no value above the limit plus so many of its longest steps.
  double limit = kUnreached;
  double margin = 0;

  bool has_current = false;

  /// A point's shortest step is about so many quanta. Rounding up by half of one in each step then
  /// stays far below the tolerance of the result's type.
  ZONO_INLINE double fineness() const { return terms.rates.is_wide() ? 0x1p45 : 0x1p20; }
};

/// But its longest has at most so many, for the sum of squares must tell neighbouring values apart
/// even if only the weakest term counts.
constexpr double kFinest = 0x1p49;

constexpr double kGreatest = std::numeric_limits<double>::max();

/// The exponent of a number, and what that is taken from to invert a power of two.
constexpr std::uint64_t kExponentBits = 0x7FF0'0000'0000'0000;
constexpr std::uint64_t kInverseBits = 0x7FE0'0000'0000'0000;

/// Subtracting this share of its size leaves the next number down (Rump et al. 2009).
constexpr double kUnitBelow = 0x1.0000000000001p-53;

/// For numbers that are never NaN, where a GPU's `fmin` would take longer.
ZONO_INLINE double lower_of(double a, double b) { return a < b ? a : b; }

/// `Count` is the `SmallSize` of the terms.
template <class Count>
class Equation {
 public:
  using Numbers = std::array<double, Count::kMost>;

  template <Real T>
  ZONO_INLINE Equation(const Count& count, const std::array<T, Count::kMost>& rates,
                       const Equations& equations)
      : count_(count) {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    T greatest = 0;
    T least = kInfinity;
    count.each([&](int k) {
      rates_[k] = rates[k];
      greatest = greater(rates[k], greatest);
      least = lesser(rates[k] > 0 ? rates[k] : kInfinity, least);
    });
    const double highest = greatest;
    const double lowest = least;
    const double wanted =
        highest > 0 ? lower_of(highest * equations.fineness(), lowest * kFinest) : 1;
    const std::uint64_t bits = std::bit_cast<std::uint64_t>(wanted) & kExponentBits;
    quanta_ = std::bit_cast<double>(bits);
    quantum_ = std::bit_cast<double>(kInverseBits - bits);
    cap_ = equations.limit == kUnreached
               ? kGreatest
               : down(lower_of(equations.limit + equations.margin / lowest, kGreatest));
  }

  ZONO_INLINE const Numbers& rates() const { return rates_; }
  ZONO_INLINE double quanta() const { return quanta_; }
  ZONO_INLINE double quantum() const { return quantum_; }

  ZONO_INLINE double up(double value) const {
    return is_coarse(value) ? value : std::ceil(value * quanta_) * quantum_;
  }

  /// The greatest value that the point may take below this one.
  ZONO_INLINE double below(double value) const {
    const double next = value - (std::abs(value) * kUnitBelow + 0x1p-1022);
    return value > cap_ ? cap_ : down(next);
  }

  /// Of a term whose lower end, raised, is `upwind`.
  ZONO_INLINE double rise(double value, double upwind, int k) const {
    const double drop = value - upwind;
    return (drop > 0 ? drop : 0) * rates_[k];
  }

  ZONO_INLINE double squares(double value, const Numbers& upwind) const {
    double sum = 0;
    count_.each([&](int k) {
      const double term = rise(value, upwind[k], k);
      sum = multiply_add(term, term, sum);
    });
    return sum;
  }

  /// Takes one step of Newton's method on the root of the sum of squares, if the update is at most
  /// `trial`, which is `below(value)`. That root is convex, so the step never passes the update,
  /// and the terms need no sorting. Tells whether it took one.
  bool step(const Numbers& upwind, double& value, double& trial) const {
    constexpr double kSafety = 0x1p-16;
    constexpr double kFar = 4;
    double start = trial;
    auto [sum, slope] = squares_and_slope(start, upwind);
    if (!(sum >= 1)) {
      return false;
    }
    if (sum > kFar) {
      // No root lies above that of one term alone.
      count_.each([&](int k) {
        start = lower_of(sum_or_above(upwind[k], (1 + kSafety) / rates_[k]), start);
      });
      if (start == kGreatest) {
        return false;
      }
      const auto nearer = squares_and_slope(start, upwind);
      sum = nearer[0];
      slope = nearer[1];
    }
    // sum - sqrt(sum), less what the rounding of the sum may have added.
    const double root = std::sqrt(sum);
    const double excess = (sum - (1 + 0x1p-51 * (Count::kMost + 4))) * root;
    const double fall = excess / ((root + 1) * slope) * (1 - kSafety);
    value = lower_of(up(fall > 0 ? sum_or_above(start, -fall) : start), trial);
    const double next = std::abs(value) * kUnitBelow;
    trial = value - (next > quantum_ ? next : quantum_);
    return true;
  }

 private:
  static double sum_or_above(double a, double b) { return (a + b) + std::abs(a + b) * 0x1p-52; }

  /// The second is half the derivative of the first.
  std::array<double, 2> squares_and_slope(double value, const Numbers& upwind) const {
    double slope = 0;
    count_.each([&](int k) { slope = multiply_add(rise(value, upwind[k], k), rates_[k], slope); });
    return {squares(value, upwind), slope};
  }

  /// Such a number is a multiple of the quantum, and counting those could overflow.
  ZONO_INLINE bool is_coarse(double value) const { return std::abs(value * quanta_) > 0x1p52; }

  ZONO_INLINE double down(double value) const {
    return is_coarse(value) ? value : std::floor(value * quanta_) * quantum_;
  }

  Count count_;
  Numbers rates_;
  double quanta_;
  double quantum_;
  double cap_;
};

/// A term at the solution.
struct Upwind {
  /// The lower end, once raised, and which of the two that is.
  Slot end;
  int side;

  double rate;

  /// By how much the point lies above it, or 0.
  double drop;
};

/// `values` are those of the problem.
ZONO_INLINE Upwind upwind_of(const Equations& equations, const double* values, index_t problem,
                             Slot slot, int term) {
  const Terms& terms = equations.terms;
  const index_t place = terms.place(problem, slot, term);
  const Ends ends = terms.ends[place];
  const auto raised = [&](int side) {
    return values[ends.slots[side]] + equations.raises(terms, problem, slot, term, side);
  };
  const double forward = raised(0);
  const double backward = raised(1);
  const double drop = values[slot] - lower_of(forward, backward);
  const bool is_forward = forward <= backward;
  return {is_forward ? ends.slots[0] : ends.slots[1], is_forward ? 0 : 1, terms.rates[place],
          drop > 0 ? drop : 0};
}

/// Lowers `values`, by problem and slot, to the solution. Waits until it has ended.
void solve(const CpuBackend& cpu, const Equations& equations, index_t problems, const News& news,
           double* values);
void solve(const CudaBackend& gpu, const Equations& equations, index_t problems, const News& news,
           double* values);

}  // namespace zono::geodesic
