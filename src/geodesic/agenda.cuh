#pragma once

// Which tiles wait to be relaxed. Each block owns every n-th tile and takes the lowest of its own,
// so there is no shared queue and no barrier between blocks.

#include "core/cuda_launch.cuh"
#include "core/cuda_warp.cuh"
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

struct Agenda {
  std::uint32_t owners;
  std::uint32_t tiles_per_owner;

  /// The level of each tile's next visit, owner by owner.
  Level* levels;

  /// For each tile, the level of the highest value that may yet fall. 0 if there is none.
  Level* ceilings;

  /// For each tile, how far away the points that read it may lie.
  Reach* readers;

  /// At least the tiles that wait or are being visited, and exactly that between launches.
  int* unfinished;

  __device__ Level& level(std::uint32_t tile) const {
    return levels[tile % owners * tiles_per_owner + tile / owners];
  }

  /// A whole warp calls this. It waits until the block has work, all is done or time is up.
  __device__ Visit next_visit(long long deadline) const {
    const volatile Level* own = levels + blockIdx.x * tiles_per_owner;
    while (!__any_sync(kWholeWarp, clock64() > deadline)) {
      const int left = *static_cast<volatile int*>(unfinished);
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
  __device__ void start(const Visit& visit) const {
    atomicExch(&level(visit.tile), kIdle);
    __threadfence();
  }

  /// Tells tiles of the values that the block has stored. A whole warp calls this, each lane for
  /// one tile or with `kIdle`.
  __device__ void request(const Visit& visit) const {
    const bool matters = visit.level != kIdle && visit.level <= __ldcg(ceilings + visit.tile);
    const int requests = __popc(__ballot_sync(kWholeWarp, matters));
    if (requests == 0) {
      return;
    }
    // They are counted first, so that the count never passes through 0 too early.
    if (lane_index() == 0) {
      atomicAdd(unfinished, requests);
    }
    __syncwarp();
    __threadfence();
    const bool was_waiting = matters && atomicMin(&level(visit.tile), visit.level) != kIdle;
    const int repeated = __popc(__ballot_sync(kWholeWarp, was_waiting));
    if (lane_index() == 0 && repeated > 0) {
      atomicSub(unfinished, repeated);
    }
  }

  /// After all of the visit's requests.
  __device__ void finish() const { atomicSub(unfinished, 1); }
};

}  // namespace zono::geodesic
