#pragma once

#include "image/diffusion/planes.hpp"

namespace zono::image {

/// A Gaussian blur as SciPy's `gaussian_filter` has it: cut at 4 sigma, with mirrored borders.
template <Real T>
struct Gaussian {
  int radius;

  /// With zeros on both sides, up to a radius that is a multiple of 4.
  Array<T, 1> weights;
};

/// One for each axis.
template <Real T>
using Gaussians = std::array<Gaussian<T>, 3>;

template <class AnyBackend, Real T>
Gaussians<T> make_gaussians(const AnyBackend& backend, const Raster& raster, const Spacing& spacing,
                            double sigma);

/// Blurs each of the planes that `values` holds along every axis.
template <class AnyBackend, Real T>
Array<T, 1> blur(const AnyBackend& backend, const Raster& raster, const Gaussians<T>& gaussians,
                 const Array<T, 1>& values);

/// The same as a weighted mean of the pixels that are present. The others become 0.
template <class AnyBackend, Real T>
Array<T, 1> blur_present(const AnyBackend& backend, const Raster& raster, Presence presence,
                         const Gaussians<T>& gaussians, const Array<T, 1>& values);

}  // namespace zono::image
