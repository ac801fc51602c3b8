#pragma once

// From an image to the tensors that enhance it (Weickert 1998).

#include "image/diffusion/blur.hpp"
#include "zono/diffusion.hpp"

namespace zono::image {

/// Returns one plane for each entry of the lower triangle: m00, m10, m11, m20, ...
template <class AnyBackend, Real T>
Array<T, 1> enhancing_tensors(const AnyBackend& backend, const Planes<T>& planes,
                              const Gaussian<T>& inner, const Gaussian<T>& outer,
                              const EnhanceOptions& options);

}  // namespace zono::image
