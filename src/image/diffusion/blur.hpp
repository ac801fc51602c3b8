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

template <class AnyBackend, Real T>
Gaussian<T> make_gaussian(const AnyBackend& backend, double sigma);

/// Blurs each of the planes that `values` holds along every axis.
template <class AnyBackend, Real T>
Array<T, 1> blur(const AnyBackend& backend, const Raster& raster, const Gaussian<T>& gaussian,
                 const Array<T, 1>& values);

}  // namespace zono::image
