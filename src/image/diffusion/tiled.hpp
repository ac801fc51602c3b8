#pragma once

// The GPU's fast way for the usual case: float32, mostly short offsets and a moderate time.

#include <optional>

#include "image/diffusion/medium.hpp"

namespace zono::image {

/// An edge that is too long for a tile's halo, or whose term an insulator holds back.
struct FarEdge {
  std::int32_t from;
  std::int32_t to;

  /// In the unit of a `PackedLink`.
  float conductance;
};

/// A `Laplacian` with one word a term, and a list of the few edges that do not fit one.
struct PackedLaplacian {
  Raster raster;

  /// (terms, pixels)
  Array<std::uint32_t, 1> words;

  Array<FarEdge, 1> far_edges;
  index_t far_count;

  /// A bound on the diagonal.
  double stiffness;
};

/// Nothing if the case is not the usual one.
std::optional<PackedLaplacian> pack_laplacian(const CudaBackend& gpu, const Medium& medium);

/// Multiplies the planes by exp(-time L).
void evolve(const CudaBackend& gpu, const PackedLaplacian& laplacian, Planes<float>& planes);

}  // namespace zono::image
