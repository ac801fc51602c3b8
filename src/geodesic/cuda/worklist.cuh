#pragma once

// Which tiles wait to be relaxed. Each block owns every n-th tile and takes the lowest of its own,
// so there is no shared queue and no barrier between blocks.

#include <cuda/atomic>

#include "core/cuda/divisor.cuh"
#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "core/math/atomics.hpp"
#include "geodesic/news.hpp"

namespace zono::geodesic {

struct Worklist {
  Divisor owners;
  std::uint32_t tiles_per_owner;

  /// The level of each tile's next visit, owner by owner.
  Level* levels;

  /// For each tile, the highest level of news that may change it. 0 if there is none.
  Level* ceilings;

  /// Counts the tiles that wait. A block that is at work holds `kHold` more in place of its own
  /// changes to that, so the count is 0 only when all is done.
  unsigned long long* unfinished;

  static constexpr unsigned long long kHold = 1ULL << 40;

  __device__ Level& level(std::uint32_t tile) const {
    const auto [turn, owner] = owners.divide(tile);
    return levels[owner * tiles_per_owner + turn];
  }

  /// Changes that come after this call for another visit; those before it are seen by this one.
  /// Tells whether the tile was waiting.
  __device__ bool claim(std::uint32_t tile) const {
    const cuda::atomic_ref<Level, cuda::thread_scope_device> waiting(level(tile));
    return waiting.exchange(kIdle, cuda::memory_order_acquire) != kIdle;
  }

  /// Tells whether that woke the tile.
  __device__ bool request(const Visit& visit) const {
    return atomicMin(&level(visit.tile), visit.level) == kIdle;
  }

  /// The block's lowest tile, other than `but`. A whole warp calls this.
  __device__ Visit lowest(std::uint32_t but = ~0U) const {
    constexpr int kAtOnce = 4;
    const Level* own = levels + blockIdx.x * tiles_per_owner;
    Visit best{0, kIdle};
#pragma unroll 1
    for (std::uint32_t first = 0; first < tiles_per_owner; first += kAtOnce * kWarpSize) {
      const auto turn = [&](int k) { return first + k * kWarpSize + lane_index(); };
      std::array<Level, kAtOnce> waiting;
      each<kAtOnce>(
          [&](int k) { waiting[k] = turn(k) < tiles_per_owner ? __ldcg(own + turn(k)) : kIdle; });
      each<kAtOnce>([&](int k) {
        const std::uint32_t tile = turn(k) * gridDim.x + blockIdx.x;
        best = waiting[k] < best.level && tile != but ? Visit{tile, waiting[k]} : best;
      });
    }
    const Level least = least_in_warp(best.level);
    return {least_in_warp(best.level == least ? best.tile : ~0U), least};
  }
};

/// A launch ends after about 20 ms, so that the host can be interrupted.
class Deadline {
 public:
  /// A whole warp calls this.
  __device__ bool has_passed() const {
    constexpr unsigned kCyclesPerLaunch = 35'000'000;
    return __any_sync(kWholeWarp, static_cast<unsigned>(clock()) - start_ > kCyclesPerLaunch);
  }

 private:
  unsigned start_ = clock();
};

}  // namespace zono::geodesic
