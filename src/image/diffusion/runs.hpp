#pragma once

// The CPU's fast way for the usual case: float32, smooth tensors and a moderate time.

#include "image/diffusion/laplacian.hpp"

namespace zono::image {

/// Multiplies the planes by exp(-time L), unless the case is not the usual one. Tells which.
bool evolve_by_runs(const CpuBackend& cpu, const Laplacian& laplacian, Planes<float>& planes);

}  // namespace zono::image
