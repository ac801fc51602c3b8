#pragma once

// Many short phases in one kernel, where launches would take longer than the work. Blocks draw
// shares of the phases in order. A share that is waited for has therefore been drawn by a running
// block, so they need not all be resident.

#include <cstdint>

#include "core/cuda/launch.cuh"
#include "core/parallel/team.hpp"
#include "sparse/factor/cuda/tasks.cuh"

namespace zono::sparse {

enum class Order : std::uint8_t {
  kInTurn,      ///< A share starts when all of the phase before are done.
  kOverlapping  ///< It starts at once, and waits for what it needs itself.
};

/// All threads of all blocks make the same calls.
template <Order kOrder>
class Phases {
 public:
  static constexpr bool kOverlap = kOrder == Order::kOverlapping;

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
      if (!kOverlap) {
        await();
      }
      for (index_t thread = index_t{ticket_ - first_} * kBlockSize + threadIdx.x; thread < threads;
           thread += index_t{shares} * kBlockSize) {
        const Team team(thread, bits);
        const index_t member = members_ == 1 ? 0 : team.item() / count;
        body(team, member, team.item() - member * count);
      }
      __syncthreads();
      if (!kOverlap && threadIdx.x == 0) {
        CounterCell(*done_).fetch_add(1, cuda::memory_order_release);
      }
      draw();
    }
    first_ += shares;
  }

 private:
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
      await_count(*done_, first_, 100);
    }
    __syncthreads();
  }

  std::uint32_t* tickets_;
  std::uint32_t* done_;
  index_t members_;
  unsigned ticket_ = 0;

  /// The ticket of this phase's first share.
  unsigned first_ = 0;
};

/// In a batch that fills the GPU, a block takes all phases of one member. It waits for no other,
/// and the member stays in the cache from one phase to the next.
class MemberPhases {
 public:
  static constexpr bool kOverlap = false;

  __device__ MemberPhases(std::uint32_t* /*counters*/, index_t /*members*/) {}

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
