// `ReplaceEigenvalues` with a pixel in each lane. Roots and quotients set the time.

#include "image/diffusion/eigenvalues.hpp"

#include <limits>

#include "core/parallel/vectorised.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/diffusion/cpu/eigenvalues.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::image::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The rotations of `eigenpairs`. A lane that needs none is turned by 0, which changes no bit.
template <Real T, int d>
struct Jacobi {
  static constexpr hn::ScalableTag<T> kTag{};
  using Lanes = hn::Vec<hn::ScalableTag<T>>;

  /// It ends with the eigenvalues on its diagonal.
  Symmetric<Lanes, d> matrix;
  std::array<std::array<Lanes, d>, d> vectors;

  HWY_INLINE void diagonalise() {
    constexpr int kMostSweeps = 12;
    Lanes trace = hn::Zero(kTag);
    for (int i = 0; i < d; ++i) {
      trace += matrix(i, i);
      for (int j = 0; j < d; ++j) {
        vectors[i][j] = hn::Set(kTag, i == j ? 1 : 0);
      }
    }
    const Lanes negligible =
        hn::Max(trace * hn::Set(kTag, std::numeric_limits<T>::epsilon()), hn::Set(kTag, 1e-18F));
    bool has_rotated = true;
    for (int sweep = 0; sweep < kMostSweeps && has_rotated; ++sweep) {
      has_rotated = rotate<0, 1>(negligible);
      if constexpr (d == 3) {
        has_rotated |= rotate<0, 2>(negligible);
        has_rotated |= rotate<1, 2>(negligible);
      }
    }
  }

  template <int p, int q>
  HWY_INLINE bool rotate(Lanes negligible) {
    const auto is_wanted = hn::Abs(matrix(p, q)) > negligible;
    if (hn::AllFalse(kTag, is_wanted)) {
      return false;
    }
    const Lanes one = hn::Set(kTag, 1);
    const Lanes gap = matrix(q, q) - matrix(p, p);
    const Lanes twice = matrix(p, q) + matrix(p, q);
    const Lanes root = hn::Sqrt(gap * gap + twice * twice);
    const Lanes tangent = hn::IfThenElseZero(is_wanted, twice / (gap + hn::CopySign(root, gap)));
    const Lanes cosine = one / hn::Sqrt(one + tangent * tangent);
    const auto mix = [&](Lanes& a, Lanes& b) HWY_ATTR {
      const Lanes turned = cosine * hn::NegMulAdd(tangent, b, a);
      b = cosine * hn::MulAdd(tangent, a, b);
      a = turned;
    };
    matrix(p, p) -= tangent * matrix(p, q);
    matrix(q, q) += tangent * matrix(p, q);
    matrix(p, q) = hn::IfThenZeroElse(is_wanted, matrix(p, q));
    for (int k = 0; k < d; ++k) {
      mix(vectors[p][k], vectors[q][k]);
    }
    if constexpr (d == 3) {
      mix(matrix(p, 3 - p - q), matrix(q, 3 - p - q));
    }
    return true;
  }
};

template <Real T, int d>
HWY_INLINE void replace_lanes(const ReplaceEigenvalues<T, d>& replace, index_t first, T scale) {
  constexpr hn::ScalableTag<T> kTag;
  using Lanes = Jacobi<T, d>::Lanes;
  Jacobi<T, d> eigen;
  for (int k = 0; k < kTriangle<d>; ++k) {
    eigen.matrix.entries[k] =
        hn::Set(kTag, scale) * hn::LoadU(kTag, replace.tensors + k * replace.pixels + first);
  }
  eigen.diagonalise();

  const bool is_coherence = replace.kind == Enhancement::kCoherence;
  Lanes extreme = eigen.matrix(0, 0);
  for (int k = 1; k < d; ++k) {
    const Lanes value = eigen.matrix(k, k);
    extreme = is_coherence ? hn::Max(extreme, value) : hn::Min(extreme, value);
  }
  std::array<Lanes, d> gates;
  for (int k = 0; k < d; ++k) {
    const Lanes gap = hn::Abs(extreme - eigen.matrix(k, k));
    const Lanes ratio = hn::Set(kTag, replace.contrast) / gap;
    // Below this the gate changes no tensor, and would only bring slow subnormal numbers.
    const auto is_open = hn::And(gap >= hn::Set(kTag, std::numeric_limits<T>::min()),
                                 ratio < hn::Set(kTag, std::is_same_v<T, float> ? 7 : 20));
    const Lanes exponent = hn::IfThenElseZero(is_open, hn::Neg(ratio * ratio));
    gates[k] = hn::IfThenElseZero(is_open, hn::Exp(kTag, exponent));
  }
  const T base = is_coherence ? replace.alpha : 1;
  const Lanes of_gates = hn::Set(kTag, is_coherence ? 1 - replace.alpha : replace.alpha - 1);
  for (int i = 0; i < d; ++i) {
    for (int j = 0; j <= i; ++j) {
      Lanes sum = hn::Zero(kTag);
      for (int k = 0; k < d; ++k) {
        sum += gates[k] * eigen.vectors[k][i] * eigen.vectors[k][j];
      }
      const Lanes entry = of_gates * sum + hn::Set(kTag, i == j ? base : 0);
      hn::StoreU(entry * hn::Set(kTag, replace.shares[i] * replace.shares[j]), kTag,
                 &replace.entry(first, i, j));
    }
  }
}

template <Real T, int d>
void replace_range(ReplaceEigenvalues<T, d> replace, index_t first, index_t end) {
  constexpr index_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  const T scale = replace.scale();
  for (; first + kLanes <= end; first += kLanes) {
    replace_lanes(replace, first, scale);
  }
  for (; first < end; ++first) {
    replace(first);
  }
}

template <Real T>
constexpr auto& replace_in_image = replace_range<T, 2>;

template <Real T>
constexpr auto& replace_in_volume = replace_range<T, 3>;

ZONO_INSTANTIATE_VECTORISED(replace_in_image);
ZONO_INSTANTIATE_VECTORISED(replace_in_volume);

}  // namespace
}  // namespace zono::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::image {
namespace {

ZONO_DISPATCH_VECTORISED(replace_in_image)
ZONO_DISPATCH_VECTORISED(replace_in_volume)

}  // namespace

template <Real T, int d>
void replace_in_vectors(const CpuBackend& cpu, const ReplaceEigenvalues<T, d>& replace) {
  constexpr index_t kPixelsPerTask = 4096;
  cpu.parallel_for(replace.pixels, kPixelsPerTask, [&](index_t begin, index_t end) {
    if constexpr (d == 2) {
      replace_in_image<T>(replace, begin, end);
    } else {
      replace_in_volume<T>(replace, begin, end);
    }
  });
}

template decltype(replace_in_vectors<float, 2>) replace_in_vectors<float, 2>;
template decltype(replace_in_vectors<float, 3>) replace_in_vectors<float, 3>;
template decltype(replace_in_vectors<double, 2>) replace_in_vectors<double, 2>;
template decltype(replace_in_vectors<double, 3>) replace_in_vectors<double, 3>;

}  // namespace zono::image
#endif
