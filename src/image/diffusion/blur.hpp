#pragma once

#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "image/diffusion/planes.hpp"

namespace zono::image {

/// A GPU moves so many floats by one load.
constexpr int kQuad = 4;

/// An index along an axis that is mirrored at both ends without end.
struct Reflection {
  std::uint32_t index;
  bool is_reversed;

  ZONO_INLINE Reflection(index_t unbounded, index_t extent) {
    const auto period = static_cast<std::uint32_t>(2 * extent);
    auto place = static_cast<std::uint32_t>(unbounded ^ unbounded >> 63);
    if (place >= period) [[unlikely]] {
      place %= period;
    }
    index = lesser(place, period - 1 - place);
    is_reversed = (unbounded < 0) == (index == place);
  }
};

/// A Gaussian blur as SciPy's `gaussian_filter` has it: cut at 4 sigma, with mirrored borders.
template <Real T>
struct Gaussian {
  int radius;

  /// With zeros on both sides, up to a radius that is a multiple of `kQuad`.
  Array<T, 1> weights;

  /// The 2 radius + 1 between those zeros.
  const T* taps() const { return weights.data() + (round_up(radius, kQuad) - radius); }
};

/// One for each axis.
template <Real T>
using Gaussians = std::array<Gaussian<T>, 3>;

template <class AnyBackend, Real T>
Gaussians<T> make_gaussians(const AnyBackend& backend, const Raster& raster, const Spacing& spacing,
                            double sigma);

/// Blurs each of the planes that `values` holds along every axis.
template <Real T>
Array<T, 1> blur(const CpuBackend& cpu, const Raster& raster, const Gaussians<T>& gaussians,
                 const Array<T, 1>& values);

template <Real T>
Array<T, 1> blur(const CudaBackend& gpu, const Raster& raster, const Gaussians<T>& gaussians,
                 const Array<T, 1>& values);

/// The same as a weighted mean of the pixels that are present. The others become 0.
template <class AnyBackend, Real T>
Array<T, 1> blur_present(const AnyBackend& backend, const Raster& raster, Presence presence,
                         const Gaussians<T>& gaussians, const Array<T, 1>& values);

}  // namespace zono::image
