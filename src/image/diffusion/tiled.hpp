#pragma once

// The GPU's fast way for the usual case: float32, short offsets and a moderate time.

#include <optional>

#include "image/diffusion/medium.hpp"

namespace zono::image {

/// A `Laplacian` with one word a term.
struct PackedLaplacian {
  Raster raster;

  /// (terms, pixels)
  Array<std::uint32_t, 1> words;

  /// A bound on the diagonal.
  double stiffness;
};

/// Nothing if the case is not the usual one.
std::optional<PackedLaplacian> pack_laplacian(const CudaBackend& gpu, const Medium& medium);

/// Multiplies the planes by exp(-time L).
void evolve(const CudaBackend& gpu, const PackedLaplacian& laplacian, Planes<float>& planes);

}  // namespace zono::image
