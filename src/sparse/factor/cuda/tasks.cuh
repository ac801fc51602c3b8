#pragma once

#include <cstdint>
#include <cuda/atomic>

#include "core/cuda/warp.cuh"
#include "sparse/factor/sweep.hpp"

namespace zono::sparse {

/// Each warp of a block takes 16 rows of its tile.
constexpr int kWarpRows = 16;
constexpr int kTileThreads = kTile / kWarpRows * kWarpSize;

/// Counts finished tiles. In a front that is one task, the block's own barriers do the ordering.
class DeviceCounter {
 public:
  __device__ DeviceCounter(const Front& front, std::uint32_t* counters, index_t index)
      : cell_(counters + index), seen_(front.is_split() ? 0 : kNever) {}

  /// Every thread that goes on to read the tiles calls this.
  __device__ void await(int count) {
    if (seen_ >= count) {
      return;
    }
    const Cell cell(*cell_);
    while (static_cast<int>(cell.load(cuda::memory_order_relaxed)) < count) {
      __nanosleep(20);
    }
    seen_ = static_cast<int>(cell.load(cuda::memory_order_acquire));
    __syncwarp();
  }

  /// All threads call this, once they have written their parts.
  __device__ void publish(int count) const {
    __syncthreads();
    if (threadIdx.x == 0 && seen_ != kNever) {
      Cell(*cell_).store(count, cuda::memory_order_release);
    }
  }

 private:
  using Cell = cuda::atomic_ref<std::uint32_t, cuda::thread_scope_device>;
  static constexpr int kNever = 1 << 30;

  std::uint32_t* cell_;
  int seen_;
};

/// The task of the block that is `index`th in its level. Blocks may start in any order, so the
/// first `ordered` of them, which may wait for one another, draw tickets instead.
__device__ inline index_t draw_task(const Sweep& sweep, index_t index, index_t ordered) {
  __shared__ std::uint32_t ticket;
  if (index >= ordered) {
    return index;
  }
  if (threadIdx.x == 0) {
    ticket = atomicAdd(sweep.ticket, 1);
  }
  __syncthreads();
  return ticket;
}

/// After the tiles come the whole fronts, as their first tiles.
__device__ inline Task task_at(const Sweep& sweep, index_t index) {
  const index_t front = sweep.first_front + index - sweep.tile_count;
  return index < sweep.tile_count ? sweep.tiles[index]
                                  : Task{static_cast<std::int32_t>(front), 0, 0};
}

}  // namespace zono::sparse
