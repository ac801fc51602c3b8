// The solver of the GPU. The longest chain of visits sets its time, so a thread keeps its terms in
// registers and takes one step of Newton's method a sweep, while its neighbours take theirs.

#include "core/math/pack.hpp"
#include "geodesic/cuda/visit.cuh"

namespace zono::geodesic {
namespace {

template <int kTerms>
class Stencil {
 public:
  using Job = Equations;
  using Value = double;

  static constexpr int kMessengers = kTerms <= 6 ? 1 : 4;

  /// Visits wait for memory much of their time, so as many blocks as the registers allow share a
  /// multiprocessor.
  static constexpr int kLeastBlocks = std::clamp(28 / (kTerms + 2), 1, 4);

  __device__ Stencil(const Course& /*course*/, const Equations& equations, index_t problem,
                     Slot slot)
      : equation_(Count(kTerms), load(equations, problem, slot), equations), slot_(slot) {}

  /// An end in another tile stays as it is during the visit, so its value joins its raise.
  __device__ void read_around(const double* values, double own) {
    std::array<std::array<double, 2>, kTerms> outside;
    each<kTerms, 2>([&](int k, int side) {
      const Slot end = ends_[k].slots[side];
      outside[k][side] = (end ^ slot_) < kTileSize ? 0 : __ldcg(values + end);
    });
    bool has_terms = false;
    each<kTerms, 2>([&](int k, int side) {
      Slot& end = ends_[k].slots[side];
      has_terms |= equation_.rates()[k] > 0;
      pull_ = -raises_[k][side] > pull_ ? -raises_[k][side] : pull_;
      raises_[k][side] += outside[k][side];
      end = (end ^ slot_) < kTileSize ? end % kTileSize : kTileSize;
    });
    is_free_ &= has_terms;
    trial_ = is_free_ ? equation_.below(own) : -kUnreached;
  }

  __device__ bool update(double& value, const TileValues<double>& tile) {
    std::array<double, kTerms> upwind;
    each<kTerms>([&](int k) {
      upwind[k] = lower_of(tile[ends_[k].slots[0]] + raises_[k][0],
                           tile[ends_[k].slots[1]] + raises_[k][1]);
    });
    return equation_.step(upwind, value, trial_);
  }

  __device__ unsigned warps_read() const {
    unsigned warps = 0;
    each<kTerms, 2>([&](int k, int side) { warps |= 1U << ends_[k].slots[side] / kWarpSize; });
    return warps;
  }

  __device__ Level level(double value) const { return level_of(value); }

  __device__ Level ceiling(double value) const {
    return is_free_ ? level_of(__dadd_ru(value, pull_)) : 0;
  }

 private:
  using Count = SmallSize<kTerms, true>;

  /// Returns the rates. No branch stands between the loads, so all are under way at once.
  __device__ std::array<double, kTerms> load(const Equations& equations, index_t problem,
                                             Slot slot) {
    const Terms& terms = equations.terms;
    const index_t first = terms.place(problem, slot, 0);
    const int count = kTerms <= 3 ? kTerms : terms.count;
    const auto after = [&](int k) { return lesser(k, count - 1) * kTileSize; };
    std::array<double, kTerms> rates;
    terms.rates.visit([&](const auto* given) {
      using T = std::remove_cvref_t<decltype(*given)>;
      std::array<Pack<T, 2>, kTerms> pairs{};
      std::array<T, kTerms> own;
      each<kTerms>([&](int k) {
        ends_[k] = terms.ends[first + after(k)];
        own[k] = given[first + after(k)];
      });
      if (const Raises& raises = equations.raises; !raises.data.is_null()) {
        const auto* all = static_cast<const T*>(
            raises.data.address(2 * terms.place_in(raises.is_shared ? 0 : problem, slot, 0)));
        each<kTerms>([&](int k) { pairs[k] = Pack<T, 2>::load(all + 2 * after(k)); });
      }
      is_free_ = equations.is_free == nullptr || equations.is_free[problem * terms.slots + slot];
      each<kTerms>([&](int k) {
        rates[k] = k < count ? own[k] : 0;
        raises_[k] = {pairs[k].lanes[0], pairs[k].lanes[1]};
      });
    });
    return rates;
  }

  // `load` writes these three before the equation is made.
  bool is_free_;
  std::array<Ends, kTerms> ends_;
  std::array<std::array<double, 2>, kTerms> raises_;

  Equation<Count> equation_;
  Slot slot_;

  /// The most by which an end is lowered.
  double pull_ = 0;

  double trial_;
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
  const int most_sweeps = terms.count == d ? std::max(25 - 6 * d, 5) : std::max(11 - 2 * d, 5);
  const auto run = [&]<int kTerms>() {
    relax<Stencil<kTerms>>(gpu, {course, equations, values, most_sweeps}, news);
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
