#pragma once

// Helpers for the lanes of a warp, in blocks of one dimension.

namespace zono {

constexpr int kWarpSize = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

__device__ inline int lane_index() { return threadIdx.x % kWarpSize; }

/// A mask of this lane and those below it.
__device__ inline unsigned lanes_up_to_this() { return (2U << lane_index()) - 1; }

__device__ inline unsigned least_in_warp(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kWholeWarp, value);
#else
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    value = min(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
#endif
}

__device__ inline unsigned greatest_in_warp(unsigned value) { return ~least_in_warp(~value); }

template <class T>
__device__ T sum_in_warp(T value) {
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  }
  return value;
}

}  // namespace zono
