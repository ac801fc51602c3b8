#pragma once

#include <cstdint>
#include <cuda/atomic>

#include "core/cuda/warp.cuh"
#include "sparse/factor/sweep.hpp"

namespace zono::sparse {

/// Each warp of a block takes 16 rows of its tile.
constexpr int kWarpRows = 16;
constexpr int kTileThreads = kTile / kWarpRows * kWarpSize;

using CounterCell = cuda::atomic_ref<std::uint32_t, cuda::thread_scope_device>;

/// Waits until a counter has come so far, and acquires what was released to it. Returns its value.
__device__ inline unsigned await_count(std::uint32_t& counter, unsigned count, unsigned pause) {
  const CounterCell cell(counter);
  unsigned seen = 0;
  while ((seen = cell.load(cuda::memory_order_relaxed)) < count) {
    __nanosleep(pause);
  }
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.acquire.gpu;" ::: "memory");  // It spares another trip to the L2 cache.
  return seen;
#else
  return cell.load(cuda::memory_order_acquire);
#endif
}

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
    seen_ = static_cast<int>(await_count(*cell_, count, 20));
    __syncwarp();
  }

  /// All threads call this, once they have written their parts.
  __device__ void publish(int count) const {
    __syncthreads();
    if (threadIdx.x == 0 && seen_ != kNever) {
      CounterCell(*cell_).store(count, cuda::memory_order_release);
    }
  }

 private:
  static constexpr int kNever = 1 << 30;

  std::uint32_t* cell_;
  int seen_;
};

/// A block's task, and which of its turns that is.
struct Drawn {
  unsigned task;
  unsigned turn;
};

/// For the block that is `index`th in its level. Blocks may start in any order, so those of the
/// tiles, which may wait for one another, draw tickets instead.
__device__ inline Drawn draw_task(const Sweep& sweep, unsigned index, unsigned turns) {
  __shared__ std::uint32_t ticket;
  if (index < sweep.tile_count * turns) {
    if (threadIdx.x == 0) {
      ticket = atomicAdd(sweep.ticket, 1);
    }
    __syncthreads();
    index = ticket;
  }
  return turns == 1 ? Drawn{index, 0} : Drawn{index / turns, index % turns};
}

/// A front whose offsets count from the first member's arrays, so that a block need keep no
/// pointers of its own.
template <class T>
__device__ Front of_member(Front front, index_t member, const PerMember<T>& panels,
                           index_t counters_per_member) {
  front.panel_start += member * panels.stride;
  front.counters += front.is_split() ? static_cast<int>(member * counters_per_member) : 0;
  return front;
}

}  // namespace zono::sparse
