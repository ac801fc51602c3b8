#pragma once

// Many short phases in one kernel, where launches would take longer than the work. Blocks draw
// shares of the phases in order, and wait until all shares of the phase before are done. A share
// that is waited for has always been drawn by a running block, so they need not all be resident.

#include <cstdint>
#include <cuda/atomic>
#include <utility>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "core/parallel/team.hpp"
#include "sparse/factor/sweep.hpp"

namespace zono::sparse {

/// A block that is early may go through its share once before it waits, to bring what that reads
/// into the cache. Those values may be stale, and it must then write nothing.
enum class Rehearsal : std::uint8_t { kNever, kWhileWaiting };

/// All threads of all blocks make the same calls.
class Phases {
 public:
  /// The `kPhaseCounters` start at zero.
  __device__ Phases(std::uint32_t* counters, index_t members, Rehearsal rehearsal)
      : tickets_(counters),
        done_(counters + kPhaseCounters / 2),
        members_(members),
        rehearses_(rehearsal == Rehearsal::kWhileWaiting) {
    draw();
  }

  __device__ bool is_rehearsal() const { return is_rehearsal_; }

  /// The next phase calls `body(team, member, i)` for each i below `count` in each member.
  template <class Body>
  __device__ void for_each_team(index_t count, int bits, const Body& body) {
    const index_t threads = members_ * count << bits;
    const auto shares =
        static_cast<unsigned>(min(ceil_div<index_t>(threads, kBlockSize), index_t{gridDim.x}));
    // In a phase that fills the GPU, it would only delay those who are still at work.
    is_rehearsal_ =
        rehearses_ && 2 * shares <= gridDim.x && done_at_draw_ < (last_first_ + first_) / 2;
    while (ticket_ < first_ + shares) {
      if (!is_rehearsal_) {
        await();
      }
      for (index_t thread = index_t{ticket_ - first_} * kBlockSize + threadIdx.x; thread < threads;
           thread += index_t{shares} * kBlockSize) {
        const Team team(thread, bits);
        const index_t member = members_ == 1 ? 0 : team.item() / count;
        body(team, member, team.item() - member * count);
      }
      if (std::exchange(is_rehearsal_, false)) {
        continue;
      }
      __syncthreads();
      if (threadIdx.x == 0) {
        Counter(*done_).fetch_add(1, cuda::memory_order_release);
      }
      draw();
    }
    if (shares > 0) {
      last_first_ = std::exchange(first_, first_ + shares);
    }
  }

 private:
  using Counter = cuda::atomic_ref<std::uint32_t, cuda::thread_scope_device>;

  __device__ void draw() {
    __shared__ unsigned drawn;
    __shared__ unsigned done;
    if (threadIdx.x == 0) {
      drawn = atomicAdd(tickets_, 1);
    } else if (threadIdx.x == kWarpSize && rehearses_) {
      done = Counter(*done_).load(cuda::memory_order_relaxed);
    }
    __syncthreads();
    ticket_ = drawn;
    done_at_draw_ = rehearses_ ? done : 0;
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
  bool rehearses_;
  bool is_rehearsal_ = false;
  unsigned ticket_ = 0;
  unsigned done_at_draw_ = 0;

  /// The tickets of the first shares of this phase and the one before.
  unsigned first_ = 0;
  unsigned last_first_ = 0;
};

/// In a batch that fills the GPU, a block takes all phases of one member. It waits for no other,
/// and the member stays in the cache from one phase to the next.
class MemberPhases {
 public:
  __device__ MemberPhases(std::uint32_t* /*counters*/, index_t /*members*/,
                          Rehearsal /*rehearsal*/) {}

  __device__ static bool is_rehearsal() { return false; }

  template <class Body>
  __device__ void for_each_team(index_t count, int bits, const Body& body) const {
    for (index_t thread = threadIdx.x; thread < count << bits; thread += blockDim.x) {
      const Team team(thread, bits);
      body(team, blockIdx.x, team.item());
    }
    __syncthreads();
  }
};

}  // namespace zono::sparse
