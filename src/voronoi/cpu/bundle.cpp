// The steps of reduction.hpp and selling.hpp in vectors, with the same operations in the same
// order.

#include "voronoi/cpu/bundle.hpp"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "voronoi/cpu/bundle.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::voronoi::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "core/parallel/masks_inl.hpp"

using Tag = hn::CappedTag<double, 8>;
using Vec = hn::Vec<Tag>;
using Mask = hn::Mask<Tag>;

constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag()));

Vec all(double value) { return hn::Set(Tag(), value); }

template <int d>
class Lanes {
 public:
  Lanes(const Bundle<d>& bundle, int first) {
    each<kTriangle<d>>([&](int k) HWY_ATTR {
      gram_.entries[k] = hn::LoadU(Tag(), &bundle.matrices.entries[k][first]);
    });
    each<d, d>([&](int i, int j) HWY_ATTR { offsets_(i, j) = all(i == j ? 1 : 0); });
    Vec least = gram_(0, 0);
    each<d - 1>([&](int i) HWY_ATTR { least = hn::Min(least, gram_(i + 1, i + 1)); });
    const Vec asymmetry = hn::LoadU(Tag(), &bundle.asymmetries[first]);
    scale_to_one();
    is_solved_ = hn::And(is_well_conditioned(gram_), asymmetry <= all(kMostAsymmetry) * least);
  }

  void solve() {
    reduce_in_pairs();
    if constexpr (d == 3) {
      each<2>([&](int) HWY_ATTR { rotate_unless_weakest_pair_is_first(); });
    }
    each<d - 1>([&](int i) HWY_ATTR { reverse_if_positive(i); });
    each<d>([&](int i) HWY_ATTR {
      weights_[i] = gram_(i, 0);
      each<d - 1>([&](int j) HWY_ATTR { weights_[i] += gram_(i, j + 1); });
    });
    weights_[d] = hn::Neg(gram_(0, d - 1));
    if constexpr (d == 3) {
      weights_[4] = hn::Neg(gram_(0, 1));
      weights_[5] = hn::Neg(gram_(1, 2));
      take_selling_step();
    }
  }

  void store(Bundle<d>& bundle, int first) const {
    const hn::Rebind<std::int32_t, Tag> integers;
    each<kSlots<d>>([&](int k) HWY_ATTR {
      const Vec weight = hn::IfThenElseZero(weights_[k] > all(0), weights_[k]);
      hn::StoreU(weight * scale_, Tag(), &bundle.weights[k][first]);
    });
    each<d, d>([&](int i, int j) HWY_ATTR {
      hn::StoreU(hn::DemoteTo(integers, offsets_(i, j)), integers, &bundle.offsets(i, j)[first]);
    });
    bundle.are_solved |= bits_of(Tag(), is_solved_) << first;
  }

 private:
  void scale_to_one() {
    const Vec exponent_bits = all(std::numeric_limits<double>::infinity());
    Vec greatest = all(0x1p-1022);
    each<d>([&](int i) HWY_ATTR { greatest = hn::Max(greatest, gram_(i, i)); });
    scale_ = hn::Min(hn::And(greatest, exponent_bits), all(0x1p1022));
    const Vec inverse = all(1) / scale_;
    each<kTriangle<d>>([&](int k) HWY_ATTR { gram_.entries[k] *= inverse; });
  }

  /// An entry that is not finite leaves a pivot that is NaN or negative.
  static Mask is_well_conditioned(Symmetric<Vec, d> matrix) {
    Vec trace = matrix(0, 0);
    each<d - 1>([&](int i) HWY_ATTR { trace += matrix(i + 1, i + 1); });
    each<d>([&](int i) HWY_ATTR { matrix(i, i) -= all(0x1p-10) * trace; });
    Mask holds = hn::IsFinite(trace);
    each<d>([&](int k) HWY_ATTR {
      holds = hn::And(holds, matrix(k, k) > all(0));
      const Vec inverse = all(1) / matrix(k, k);
      each_in_triangle<d>([&](int i, int j) HWY_ATTR {
        if (j > k) {
          matrix(i, j) -= matrix(i, k) * inverse * matrix(j, k);
        }
      });
    });
    return holds;
  }

  Mask is_unreduced() const {
    Mask found = hn::FirstN(Tag(), 0);
    each<d, d>([&](int j, int i) HWY_ATTR {
      if (i != j) {
        found = hn::Or(found, hn::Abs(gram_(i, j)) > all(kReducedBound<d>) * gram_(j, j));
      }
    });
    return hn::And(found, is_solved_);
  }

  void shorten(int i, int j, Vec quotient) {
    const Vec before = gram_(i, j);
    each<d>([&](int k) HWY_ATTR {
      if (k != i) {
        gram_(i, k) -= quotient * gram_(j, k);
      }
      offsets_(j, k) += quotient * offsets_(i, k);
    });
    gram_(i, i) -= quotient * (before + gram_(i, j));
  }

  void reduce_in_pairs() {
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      const Mask goes_on = is_unreduced();
      if (hn::AllFalse(Tag(), goes_on)) {
        return;
      }
      each<d>([&](int j) HWY_ATTR {
        const Vec inverse_norm = hn::IfThenElseZero(goes_on, all(1) / gram_(j, j));
        each<d>([&](int i) HWY_ATTR {
          if (i != j) {
            shorten(i, j, gram_(i, j) * inverse_norm + all(kRounder) - all(kRounder));
          }
        });
      });
    }
  }

  void rotate_unless_weakest_pair_is_first() {
    const Symmetric<Vec, d> gram = gram_;
    const Matrix<Vec, d> offsets = offsets_;
    const Mask rotates = hn::Min(hn::Abs(gram(1, 2)), hn::Abs(gram(0, 2))) < hn::Abs(gram(0, 1));
    each<3, 3>([&](int i, int j) HWY_ATTR {
      offsets_(i, j) = hn::IfThenElse(rotates, offsets((i + 1) % 3, j), offsets(i, j));
      gram_(i, j) = hn::IfThenElse(rotates, gram((i + 1) % 3, (j + 1) % 3), gram(i, j));
    });
  }

  void reverse_if_positive(int i) {
    const Vec sign = hn::IfThenElse(gram_(i, d - 1) > all(0), all(-1), all(1));
    each<d>([&](int k) HWY_ATTR {
      if (k != i) {
        gram_(i, k) *= sign;
      }
      offsets_(i, k) *= sign;
    });
  }

  void take_selling_step() {
    const auto [w0, w1, w2, w02, w01, w12] = weights_;
    const Mask is_needed = w01 < all(0);
    const Vec step = hn::Neg(w01);
    const std::array stepped = {w02 - step, w1 - step, w2 + step, w0 - step, step, w12 - step};
    each<6>([&](int k)
                HWY_ATTR { weights_[k] = hn::IfThenElse(is_needed, stepped[k], weights_[k]); });
    each<3>([&](int k) HWY_ATTR {
      offsets_(0, k) = hn::IfThenElse(is_needed, offsets_(2, k) - offsets_(0, k), offsets_(0, k));
    });
  }

  // With braces, since NEON's vectors cannot be made by the constructor of std::array.
  Symmetric<Vec, d> gram_{};

  /// Those of a well-conditioned matrix are small, so doubles hold them exactly.
  Matrix<Vec, d> offsets_{};

  std::array<Vec, kSlots<d>> weights_{};
  Vec scale_;
  Mask is_solved_;
};

template <int d>
HWY_FLATTEN void solve_in_lanes(Bundle<d>& bundle) {
  for (int first = 0; first < Bundle<d>::kSize; first += kLanes) {
    Lanes<d> lanes(bundle, first);
    lanes.solve();
    lanes.store(bundle, first);
  }
}

constexpr auto& solve_2d = solve_in_lanes<2>;
constexpr auto& solve_3d = solve_in_lanes<3>;

}  // namespace
}  // namespace zono::voronoi::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::voronoi {

HWY_EXPORT(solve_2d);
HWY_EXPORT(solve_3d);

void solve_bundle(Bundle<2>& bundle) { HWY_DYNAMIC_DISPATCH(solve_2d)(bundle); }
void solve_bundle(Bundle<3>& bundle) { HWY_DYNAMIC_DISPATCH(solve_3d)(bundle); }

}  // namespace zono::voronoi
#endif
