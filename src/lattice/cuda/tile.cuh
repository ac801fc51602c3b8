#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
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

template <Real Sum, std::size_t kSize>
__device__ void atomic_add_pack(Sum* to, const std::array<Sum, kSize>& values) {
#if __CUDA_ARCH__ >= 900
  if constexpr (std::is_same_v<Sum, float> && kSize == 4) {
    atomicAdd(reinterpret_cast<float4*>(to), {values[0], values[1], values[2], values[3]});
  } else if constexpr (std::is_same_v<Sum, float> && kSize == 2) {
    atomicAdd(reinterpret_cast<float2*>(to), {values[0], values[1]});
  } else
#endif
  {
    each<kSize>([&](int i) { atomicAdd(to + i, values[i]); });
  }
}

}  // namespace zono::lattice
