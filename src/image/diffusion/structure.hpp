#pragma once

// From an image to the tensors that enhance it (Weickert 1998).

#include "image/diffusion/blur.hpp"
#include "zono/diffusion.hpp"

namespace zono::image {

/// Returns one plane for each entry of the lower triangle: m00, m10, m11, m20, ... They are in
/// pixels, for a time that is `Spacing::in_pixels`.
template <class AnyBackend, Real T>
Array<T, 1> enhancing_tensors(const AnyBackend& backend, const Planes<T>& planes,
                              const Gaussians<T>& inner, const Gaussians<T>& outer,
                              const Spacing& spacing, const EnhanceOptions& options);

}  // namespace zono::image
