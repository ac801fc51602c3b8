#pragma once

// Which tiles wait to be relaxed. Each block owns every n-th tile and takes the lowest of its own,
// so there is no shared queue and no barrier between blocks.

#include <cuda/atomic>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "core/math/atomics.hpp"
#include "geodesic/news.hpp"

namespace zono::geodesic {

struct Worklist {
  std::uint32_t owners;
  std::uint32_t tiles_per_owner;

  /// The level of each tile's next visit, owner by owner.
  Level* levels;

  /// For each tile, the highest level of news that may change it. 0 if there is none.
  Level* ceilings;

  /// Counts the tiles that wait. While a warp may still add some it holds `kHold` more, so the
  /// count is 0 only when all is done.
  unsigned long long* unfinished;

  static constexpr unsigned long long kHold = 1ULL << 32;

  __device__ Level& level(std::uint32_t tile) const {
    return levels[tile % owners * tiles_per_owner + tile / owners];
  }

  /// A whole warp calls this. It waits until the block has work, all is done or time is up.
  __device__ Visit next_visit(long long deadline) const {
    const volatile Level* own = levels + blockIdx.x * tiles_per_owner;
    while (!__any_sync(kWholeWarp, clock64() > deadline)) {
      const unsigned long long left = atomic_read(*unfinished);
      Visit best{0, kIdle};
#pragma unroll 4
      for (std::uint32_t i = lane_index(); i < tiles_per_owner; i += kWarpSize) {
        if (const Level waiting = own[i]; waiting < best.level) {
          best = {i * owners + blockIdx.x, waiting};
        }
      }
      if (const Level least = least_in_warp(best.level); least != kIdle) {
        return {least_in_warp(best.level == least ? best.tile : ~0U), least};
      }
      if (__any_sync(kWholeWarp, left == 0)) {
        break;
      }
    }
    return {0, kIdle};
  }

  /// Changes that come after this call for another visit; those before it are seen by this one.
  /// Each of `messengers` warps must `finish` it.
  __device__ void start(const Visit& visit, int messengers) const {
    atomicAdd(unfinished, messengers * kHold - 1);
    cuda::atomic_ref<Level, cuda::thread_scope_device>(level(visit.tile))
        .exchange(kIdle, cuda::memory_order_acquire);
  }

  /// Tells a tile of the values that the block has stored. Returns whether that woke it.
  __device__ bool request(const Visit& visit, bool is_own) const {
    if (visit.level == kIdle) {
      return false;
    }
    const Level ceiling = is_own ? kIdle : __ldcg(ceilings + visit.tile);
    cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_device);
    return visit.level <= ceiling && atomicMin(&level(visit.tile), visit.level) == kIdle;
  }

  /// A whole warp calls this, each lane with the number of tiles that it woke.
  __device__ void finish(unsigned woken) const {
    if (woken = sum_in_warp(woken); lane_index() == 0) {
      atomicAdd(unfinished, woken - kHold);
    }
  }
};

}  // namespace zono::geodesic
