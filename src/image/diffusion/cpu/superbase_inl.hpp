// Selling's algorithm with a tensor in each lane. Highway includes this once for each target.

#include <hwy/highway.h>

#include "image/diffusion/runs.hpp"

#if defined(ZONO_DIFFUSION_SUPERBASE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ZONO_DIFFUSION_SUPERBASE_INL
#undef ZONO_DIFFUSION_SUPERBASE_INL
#else
#define ZONO_DIFFUSION_SUPERBASE_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace zono::image::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, kPixelsPerRun> kFloats;
constexpr hn::Rebind<std::int32_t, decltype(kFloats)> kIntegers;
constexpr int kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;
using Integers = hn::Vec<decltype(kIntegers)>;

/// d + 1 integer vectors that sum to 0, and the weights w_ij = -v_i^T D v_j. D is the sum of the
/// w_ij e_ij e_ij^T, where e_ij is at right angles to the other vectors (Selling 1874).
template <int d>
class Superbase {
 public:
  /// Each pair i, j, followed by the others.
  static constexpr auto kPairs = [] {
    using Pair = std::array<int, 4>;
    if constexpr (d == 2) {
      return std::array<Pair, 3>{{{0, 1, 2}, {0, 2, 1}, {1, 2, 0}}};
    } else {
      return std::array<Pair, 6>{
          {{0, 1, 2, 3}, {0, 2, 1, 3}, {1, 2, 0, 3}, {0, 3, 1, 2}, {1, 3, 0, 2}, {2, 3, 0, 1}}};
    }
  }();

  HWY_INLINE explicit Superbase(const Symmetric<Floats, d>& tensor) {
    for (int i = 0; i < d; ++i) {
      weights_(d, i) = hn::Zero(kFloats);
      vectors_[d][i] = hn::Set(kIntegers, -1);
      for (int j = 0; j < d; ++j) {
        weights_(i, j) = hn::Neg(tensor(i, j));
        weights_(d, i) += tensor(i, j);
        vectors_[i][j] = hn::Set(kIntegers, i == j ? 1 : 0);
      }
    }
  }

  /// Takes Selling's steps until no weight is negative. False if rounding makes them cycle.
  HWY_INLINE bool make_obtuse() {
    constexpr int kMostSweeps = 64;
    bool has_stepped = true;
    for (int sweep = 0; sweep < kMostSweeps && has_stepped; ++sweep) {
      has_stepped = false;
#pragma GCC unroll 6
      for (int pair = 0; pair < voronoi::kSlots<d>; ++pair) {
        has_stepped |= step(pair);
      }
    }
    return !has_stepped;
  }

  HWY_INLINE Floats weight(int pair) const { return weights_(kPairs[pair][0], kPairs[pair][1]); }

  HWY_INLINE Integers offset(int pair, int axis) const {
    const auto& u = vectors_[kPairs[pair][2]];
    if constexpr (d == 2) {
      return axis == 0 ? hn::Neg(u[1]) : u[0];
    } else {
      const auto& v = vectors_[kPairs[pair][3]];
      return u[(axis + 1) % 3] * v[(axis + 2) % 3] - u[(axis + 2) % 3] * v[(axis + 1) % 3];
    }
  }

 private:
  /// Where w_ij < 0, reverses v_i and shares 2 v_i among the others. Since v_i^T D v_i is the sum
  /// of its weights, the new ones follow from the old by sums alone.
  HWY_INLINE bool step(int pair) {
    const auto [i, j, k, l] = kPairs[pair];
    const auto is_acute = weights_(i, j) < hn::Zero(kFloats);
    if (hn::AllFalse(kFloats, is_acute)) {
      return false;
    }
    const Floats lack = hn::IfThenElseZero(is_acute, weights_(i, j));
    weights_(i, j) = hn::Abs(weights_(i, j));
    if constexpr (d == 2) {
      weights_(i, k) += lack + lack;
      weights_(j, k) += lack + lack;
    } else {
      const Floats of_k = weights_(i, k);
      weights_(i, k) = hn::IfThenElse(is_acute, weights_(i, l), of_k) + lack;
      weights_(i, l) = hn::IfThenElse(is_acute, of_k, weights_(i, l)) + lack;
      weights_(j, k) += lack;
      weights_(j, l) += lack;
      weights_(k, l) -= lack;
    }
    for (int axis = 0; axis < d; ++axis) {
      const Integers moved =
          hn::IfThenElseZero(hn::RebindMask(kIntegers, is_acute), vectors_[i][axis]);
      vectors_[i][axis] -= moved + moved;
      vectors_[k][axis] += moved;
      vectors_[d == 2 ? k : l][axis] += moved;
    }
    return true;
  }

  std::array<std::array<Integers, d>, d + 1> vectors_;

  /// Its diagonal is not used.
  Symmetric<Floats, d + 1> weights_{};
};

}  // namespace zono::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
