#pragma once

// Which tiles wait to be relaxed. Each block owns every n-th tile and takes the lowest of its own,
// so there is no shared queue and no barrier between blocks.

#include <cuda/atomic>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "core/math/atomics.hpp"
#include "geodesic/graph.hpp"

namespace zono::geodesic {

/// The leading bits of a value's rank.
using Level = std::uint32_t;

constexpr Level kIdle = ~Level{0};

__device__ inline Level level_of(double value) { return rank_of(value) >> 32; }

__device__ inline double value_at(Level level) {
  const double value = value_of(std::uint64_t{level} << 32);
  return std::isfinite(value) ? value : 0;
}

/// The positions of the tiles that lie within reach of one.
__device__ inline Box tiles_around(const TiledGrid<>& grid, const Point& position,
                                   const Reach& reach) {
  Box box;
  grid.axes.each([&](int axis) {
    const int radius = (reach.along[axis] + grid.side(axis) - 1) >> grid.side_bits[axis];
    box.low[axis] = position[axis] - min(radius, position[axis]);
    box.high[axis] = position[axis] + min(radius, grid.tiles[axis] - 1 - position[axis]);
  });
  return box;
}

__device__ inline std::uint32_t tile_at(const TiledGrid<>& grid, const Point& position) {
  std::uint32_t tile = 0;
  grid.axes.each([&](int axis) { tile = tile * grid.tiles[axis] + position[axis]; });
  return tile;
}

struct Visit {
  std::uint32_t tile;

  /// That of the lowest value that has changed for it; `kIdle` if there is nothing to visit.
  Level level;
};

struct Worklist {
  std::uint32_t owners;
  std::uint32_t tiles_per_owner;

  /// The level of each tile's next visit, owner by owner.
  Level* levels;

  /// For each tile, the level of the highest value that may yet fall. 0 if there is none.
  Level* ceilings;

  /// For each tile, how far away the points that read it may lie.
  Reach* readers;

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
  __device__ bool request(const Visit& visit) const {
    if (visit.level == kIdle) {
      return false;
    }
    const Level ceiling = __ldcg(ceilings + visit.tile);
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
