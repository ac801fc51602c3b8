// The solver of the GPU. The longest chain of visits sets its time, so a thread keeps its terms in
// registers and takes one step of Newton's method a sweep, while its neighbours take theirs.

#include "core/math/pack.hpp"
#include "geodesic/cuda/visit.cuh"

namespace zono::geodesic {
namespace {

/// In one instruction. A negative number leaves a subnormal one, which counts as little as 0.
__device__ double positive_part(double x) {
  return __hiloint2double(max(__double2hiint(x), 0), __double2loint(x));
}

/// May be off by 2^-19.
__device__ double rough_inverse(double x) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}

template <Real T, int kTerms, bool kHasRaises>
class Stencil {
 public:
  using Job = Equations;
  using Value = double;

  __device__ static double elsewhere() { return kHasRaises ? 0 : kUnreached; }

  /// Visits wait much of their time, so as many blocks as the registers allow share a
  /// multiprocessor.
  static constexpr int kLeastBlocks = std::clamp(28 / (kTerms + 2), 1, 4);

  /// No branch stands between the loads, so all are under way at once.
  __device__ Stencil(const Course& /*course*/, const Equations& equations, const Seat& seat)
      : equations_(equations), slot_(seat.slot) {
    const Terms& terms = equations.terms;
    const auto after = [&](int k) { return lesser(k, count() - 1) * kTileSize; };
    const auto first_if = [&](bool is_shared) {
      return ((is_shared ? seat.slot : seat.row) - threadIdx.x) * count() + threadIdx.x;
    };
    const index_t first = first_if(terms.is_shared);
    const Ends* const ends = terms.ends + first;
    const T* const rates = static_cast<const T*>(terms.rates.address(0)) + first;
    each<kTerms>([&](int k) {
      ends_[k] = ends[after(k)];
      given_rates_[k] = rates[after(k)];
    });
    if constexpr (kHasRaises) {
      const Raises& raises = equations.raises;
      const T* const pairs =
          static_cast<const T*>(raises.data.address(0)) + 2 * first_if(raises.is_shared);
      each<kTerms>([&](int k) { given_raises_[k] = Pack<T, 2>::load(pairs + 2 * after(k)); });
    }
    if (const bool* flags = equations.is_free; flags != nullptr) {
      is_free_ = reinterpret_cast<const std::uint8_t*>(flags)[seat.row];
    }
  }

  /// An end in another tile stays as it is during the visit, so its value joins its raise, or
  /// else bounds its term.
  __device__ void read_around(const double* values, const TileValues<double>& tile) {
    each<kTerms, 2>([&](int k, int side) {
      Slot& end = ends_[k].slots[side];
      const bool is_inside = is_in_one_tile(end, slot_);
      raises_[k][side] = is_inside ? elsewhere() : __ldcg(values + end);
      end = is_inside ? end % kTileSize : kTileSize;
    });
    bool has_terms = false;
    each<kTerms>([&](int k) {
      given_rates_[k] = k < count() ? given_rates_[k] : 0;
      has_terms |= given_rates_[k] > 0;
    });
    const Equation equation(Count(kTerms), given_rates_, equations_);
    rates_ = equation.rates();
    quantum_ = equation.quantum();
    trial_ = is_free_ != 0 && has_terms ? equation.below(tile[threadIdx.x]) : -kUnreached;
    if constexpr (kHasRaises) {
      each<kTerms, 2>([&](int k, int side) {
        const T raise = given_raises_[k].lanes[side];
        pull_ = max(pull_, -raise);
        raises_[k][side] += raise;
      });
    } else {
      each<kTerms>([&](int k) { bounds_[k] = lower_of(raises_[k][0], raises_[k][1]); });
    }
  }

  /// `Equation::step`, with as few instructions as can be between the loads and the store.
  __device__ bool update(double& value, const TileValues<double>& tile) {
    Numbers upwind;
    each<kTerms>([&](int k) {
      const double forward = tile[ends_[k].slots[0]];
      const double backward = tile[ends_[k].slots[1]];
      upwind[k] = kHasRaises ? lower_of(forward + raises_[k][0], backward + raises_[k][1])
                             : lower_of(lower_of(forward, bounds_[k]), backward);
    });
    double start = trial_;
    auto [sum, slope] = squares_and_slope(start, upwind);
    if (!(sum >= 1)) {
      return false;
    }
    if (sum > kFar) {
      each<kTerms>([&](int k) {
        start = lower_of(__dadd_ru(upwind[k], rough_inverse(rates_[k]) * (1 + kSafety)), start);
      });
      if (start == kGreatest) {
        return false;
      }
      start = lower_of(rounded_up(start), trial_);
      const auto nearer = squares_and_slope(start, upwind);
      sum = lower_of(nearer[0], kFar);
      slope = nearer[1];
    }
    // sum - sqrt(sum) is (sum - 1) root / (root + 1), whose last factor lies above its chord.
    // The slack is what the rounding of the sum may have added.
    constexpr double kSlack = std::bit_ceil(kTerms + 4U) * 0x1p-52;
    const double excess = fma(sum - 1, fma(sum, kChord, 8 * kChord), -kSlack);
    // Beside this number, the fall is rounded down to a multiple of the quantum.
    const double rounder = quantum_ * 0x1p52;
    const double fall = __fma_rd(positive_part(excess), rough_inverse(slope), rounder) - rounder;
    value = __dadd_ru(start, -fall);
    trial_ = __dadd_rd(value, -quantum_);
    return true;
  }

  __device__ Level level(double value) const { return level_of(value); }

  __device__ Level ceiling(double value) const {
    return trial_ == -kUnreached ? 0 : level_of(__dadd_ru(value, pull_));
  }

 private:
  using Count = SmallSize<kTerms, true>;
  using Numbers = std::array<double, kTerms>;

  static constexpr double kSafety = 0x1p-16;
  static constexpr double kFar = 4;

  /// 1 / 18, less the safety, in as few digits as an instruction holds.
  static constexpr double kChord = 0x1.c71aap-5;

  __device__ int count() const { return kTerms <= 3 ? kTerms : equations_.terms.count; }

  __device__ std::array<double, 2> squares_and_slope(double value, const Numbers& upwind) const {
    double sum = 0;
    double slope = 0;
    each<kTerms>([&](int k) {
      const double rise = positive_part(value - upwind[k]) * rates_[k];
      sum = fma(rise, rise, sum);
      slope = fma(rise, rates_[k], slope);
    });
    return {sum, slope};
  }

  /// To a multiple of the quantum. A number that is too large for this is one already.
  __device__ double rounded_up(double value) const {
    const double rounder = copysign(quantum_ * 0x1p52, value);
    return abs(value) < abs(rounder) ? __dadd_ru(value, rounder) - rounder : value;
  }

  const Equations& equations_;
  Slot slot_;
  int is_free_ = 1;
  std::array<Ends, kTerms> ends_;
  std::array<T, kTerms> given_rates_;
  std::array<Pack<T, 2>, kTerms> given_raises_{};

  // `read_around` writes these.
  Numbers rates_;
  std::array<std::array<double, 2>, kTerms> raises_;
  Numbers bounds_;
  double quantum_;
  double trial_;

  /// The most by which an end is lowered.
  T pull_ = 0;
};

}  // namespace

void solve(const CudaBackend& gpu, const Equations& equations, index_t problems, const News& news,
           double* values) {
  const Terms& terms = equations.terms;
  const Course course{terms.grid,    problems,      terms.is_shared,
                      terms.readers, terms.reaches, equations.has_current};
  // A front along the axes crosses a tile in one visit. Longer offsets lead back and forth between
  // tiles, so there visits are short, and neighbours hear of changes soon.
  const int d = terms.grid.axes();
  const int most_sweeps = terms.count == d ? std::max(22 - 4 * d, 6) : 4;
  const auto run_in = [&]<Real T, int kTerms>() {
    equations.raises.data.is_null()
        ? relax<Stencil<T, kTerms, false>>(gpu, {course, equations, values, most_sweeps}, news)
        : relax<Stencil<T, kTerms, true>>(gpu, {course, equations, values, most_sweeps}, news);
  };
  const auto run = [&]<int kTerms>() {
    terms.rates.is_wide() ? run_in.operator()<double, kTerms>()
                          : run_in.operator()<float, kTerms>();
  };
  if (terms.count <= 3) {
    terms.count == 2 ? run.operator()<2>() : run.operator()<3>();
  } else if (terms.count <= 12) {
    terms.count <= 6 ? run.operator()<6>() : run.operator()<12>();
  } else {
    run.operator()<21>();
  }
}

}  // namespace zono::geodesic
