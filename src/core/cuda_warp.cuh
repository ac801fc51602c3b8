#pragma once

// Helpers for the lanes of a warp. All 32 must call them together.

namespace zono {

constexpr int kWarpSize = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

/// The highest lane in `lanes` that is not above `lane`.
__device__ inline int last_lane_up_to(unsigned lanes, int lane) {
  return lane - __clz(lanes << (kWarpSize - 1 - lane));
}

/// Takes `amount` consecutive numbers for each lane from a shared counter, with one atomic for the
/// warp. Returns the lane's first.
__device__ inline int reserve_in_warp(int& counter, int amount) {
  const int lane = threadIdx.x % kWarpSize;
  int end = amount;
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int below = __shfl_up_sync(kWholeWarp, end, distance);
    end += lane >= distance ? below : 0;
  }
  const int before = lane == kWarpSize - 1 ? atomicAdd(&counter, end) : 0;
  return __shfl_sync(kWholeWarp, before, kWarpSize - 1) + end - amount;
}

}  // namespace zono
