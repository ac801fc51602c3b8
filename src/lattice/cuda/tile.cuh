#pragma once

#include "core/cuda_launch.cuh"
#include "core/cuda_warp.cuh"
#include "lattice/structure.hpp"

namespace zono::lattice {

static_assert(kGroup == kWarpSize, "a warp works on a group");

/// A block works on a tile, a thread on a point. The tile's entries must fit in shared memory.
template <class Size>
constexpr int kTileBits = Size::kMost <= 8 ? 8 : 7;

template <class Size>
constexpr int kTileSize = 1 << kTileBits<Size>;

/// This thread's entry for corner 0; those of its other corners follow at steps of `kGroup`.
template <class Size>
__device__ index_t first_entry(Size size) {
  const int lane = threadIdx.x % kWarpSize;
  return index_t{blockIdx.x} * (kTileSize<Size> * size()) + ((threadIdx.x - lane) * size() + lane);
}

}  // namespace zono::lattice
