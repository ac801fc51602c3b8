#pragma once

// Helpers for the lanes of a warp, in blocks of one dimension.

namespace zono {

constexpr int kWarpSize = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

__device__ inline int lane_index() { return threadIdx.x % kWarpSize; }

/// A mask of this lane and those below it.
__device__ inline unsigned lanes_up_to_this() { return (2U << lane_index()) - 1; }

}  // namespace zono
