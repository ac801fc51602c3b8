#include "image/diffusion/structure.hpp"

#include "core/math/scalars.hpp"
#include "core/parallel/reduce.hpp"
#include "image/diffusion/eigenvalues.hpp"
#include "voronoi/matrix.hpp"

namespace zono::image {
namespace {

template <Real T, int d>
std::array<T, d> shares_of(const Spacing& spacing) {
  std::array<T, d> shares;
  each<d>([&](int axis) { shares[axis] = static_cast<T>(spacing.shares[axis]); });
  return shares;
}

/// The sum over the channels of g g^T.
template <Real T, int d>
struct OuterProducts {
  Raster raster;
  Presence presence;
  index_t channels;
  const T* smooth;
  const Tone* tones;
  const double* greatest_scale;
  T* out;
  std::array<T, d> shares;

  ZONO_INLINE void operator()(index_t pixel) const {
    const Coordinates at = raster.pixel_at(pixel);
    // Where the image ends, a pixel stands in for its neighbour.
    std::array<index_t, d> ahead;
    std::array<index_t, d> behind;
    each<d>([&](int axis) {
      Coordinates unit{};
      unit[axis] = 1;
      const index_t step = raster.index_of(unit);
      ahead[axis] = at[axis] + 1 < raster.extents[axis] && presence[pixel + step] ? step : 0;
      behind[axis] = at[axis] > 0 && presence[pixel - step] ? -step : 0;
    });
    Symmetric<T, d> sum{};
    for (index_t channel = 0; channel < channels; ++channel) {
      const T* centre = smooth + channel * raster.pixels() + pixel;
      const T scale = channels == 1 ? 1 : static_cast<T>(tones[channel].scale / *greatest_scale);
      std::array<T, d> gradient;
      each<d>([&](int axis) {
        gradient[axis] = scale * shares[axis] * (centre[ahead[axis]] - centre[behind[axis]]);
      });
      each_in_triangle<d>([&](int i, int j) { sum(i, j) += gradient[i] * gradient[j]; });
    }
    each<kTriangle<d>>([&](int k) { out[k * raster.pixels() + pixel] = sum.entries[k]; });
  }
};

template <Real T, int d>
Array<T, 1> structure_tensors(const ThisBackend& backend, const Planes<T>& planes,
                              const Gaussians<T>& inner, const Gaussians<T>& outer,
                              const Spacing& spacing) {
  const Raster& raster = planes.raster;
  const Tone* const tones = planes.tones.data();
  const auto scale = [=] ZONO_ANYWHERE(index_t channel) { return tones[channel].scale; };
  const auto greatest_scale = greatest_of(backend, "enhance.scale", planes.channels, scale);
  const auto smooth = blur_present(backend, raster, planes.presence, inner, planes.values);
  auto products = backend.allocate<T>(kTriangle<d> * raster.pixels());
  const OuterProducts<T, d> multiply{
      raster, planes.presence,       planes.channels, smooth.data(),
      tones,  greatest_scale.data(), products.data(), shares_of<T, d>(spacing)};
  for_each(backend, "enhance.gradients", raster.pixels(), multiply, 16 * planes.channels);
  return blur_present(backend, raster, planes.presence, outer, products);
}

template <Real T, int d>
void replace_eigenvalues(const ThisBackend& backend, Array<T, 1>& tensors, const Spacing& spacing,
                         const EnhanceOptions& options) {
  constexpr double kGreatestContrast = 100;  // The gate is 0 long before.
  ReplaceEigenvalues<T, d> replace{
      .pixels = tensors.size() / kTriangle<d>,
      .tensors = tensors.data(),
      .greatest_trace = nullptr,
      .kind = options.kind,
      .contrast = static_cast<T>(lesser(options.contrast, kGreatestContrast)),
      .alpha = static_cast<T>(options.alpha),
      .shares = shares_of<T, d>(spacing)};
  const auto trace = [=] ZONO_ANYWHERE(index_t pixel) { return replace.trace(pixel); };
  const auto greatest_trace = greatest_of(backend, "enhance.trace", replace.pixels, trace);
  replace.greatest_trace = greatest_trace.data();
  if constexpr (kThisIsGpu) {
    for_each(backend, "enhance.tensors", replace.pixels, replace);
  } else {
    replace_in_vectors(backend, replace);
  }
}

}  // namespace

template <class AnyBackend, Real T>
Array<T, 1> enhancing_tensors(const AnyBackend& backend, const Planes<T>& planes,
                              const Gaussians<T>& inner, const Gaussians<T>& outer,
                              const Spacing& spacing, const EnhanceOptions& options) {
  const auto make = [&]<int d>() {
    auto tensors = structure_tensors<T, d>(backend, planes, inner, outer, spacing);
    replace_eigenvalues<T, d>(backend, tensors, spacing, options);
    return tensors;
  };
  return planes.raster.dimension == 2 ? make.template operator()<2>()
                                      : make.template operator()<3>();
}

ZONO_FOR_THIS_BACKEND_AND_REALS(enhancing_tensors);

}  // namespace zono::image
