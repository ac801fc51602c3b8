#pragma once

// Many short phases in one kernel, where launches would take longer than the work. Blocks draw
// shares of the phases in order, and wait until all shares of the phase before are done. A share
// that is waited for has always been drawn by a running block, so they need not all be resident.

#include <cstdint>
#include <cuda/atomic>

#include "core/cuda/launch.cuh"
#include "core/parallel/team.hpp"
#include "sparse/factor/sweep.hpp"

namespace zono::sparse {

/// All threads of all blocks make the same calls.
class Phases {
 public:
  /// The `kPhaseCounters` start at zero.
  __device__ Phases(std::uint32_t* counters, index_t members)
      : tickets_(counters), done_(counters + kPhaseCounters / 2), members_(members) {
    draw();
  }

  /// The next phase calls `body(team, member, i)` for each i below `count` in each member.
  template <class Body>
  __device__ void for_each_team(index_t count, int bits, const Body& body) {
    const index_t threads = members_ * count << bits;
    const auto shares =
        static_cast<unsigned>(min(ceil_div<index_t>(threads, kBlockSize), index_t{gridDim.x}));
    while (ticket_ < first_ + shares) {
      await();
      for (index_t thread = index_t{ticket_ - first_} * kBlockSize + threadIdx.x; thread < threads;
           thread += index_t{shares} * kBlockSize) {
        const Team team(thread, bits);
        const index_t member = members_ == 1 ? 0 : team.item() / count;
        body(team, member, team.item() - member * count);
      }
      __syncthreads();
      if (threadIdx.x == 0) {
        Counter(*done_).fetch_add(1, cuda::memory_order_release);
      }
      draw();
    }
    first_ += shares;
  }

 private:
  using Counter = cuda::atomic_ref<std::uint32_t, cuda::thread_scope_device>;

  __device__ void draw() {
    __shared__ unsigned drawn;
    if (threadIdx.x == 0) {
      drawn = atomicAdd(tickets_, 1);
    }
    __syncthreads();
    ticket_ = drawn;
  }

  __device__ void await() const {
    if (threadIdx.x == 0) {
      while (Counter(*done_).load(cuda::memory_order_relaxed) < first_) {
        __nanosleep(100);
      }
      Counter(*done_).load(cuda::memory_order_acquire);
    }
    __syncthreads();
  }

  std::uint32_t* tickets_;
  std::uint32_t* done_;
  index_t members_;
  unsigned ticket_ = 0;

  /// The ticket of the phase's first share.
  unsigned first_ = 0;
};

}  // namespace zono::sparse
