#pragma once

// Work that a block of a GPU shares, and that one thread of the host does alone. For sources in
// a folder common/.

#include <array>
#include <cstdint>

#include "core/math/atomics.hpp"
#include "core/parallel/this_backend.hpp"

#ifdef __CUDACC__
#include "core/cuda/warp.cuh"
#endif

namespace zono {

/// All threads must make the same calls. Sums are taken in a fixed order.
template <int kThreads>
struct Group {
  static constexpr int kSize = kThreads;

  ZONO_INLINE int rank() const {
#ifdef __CUDA_ARCH__
    return static_cast<int>(threadIdx.x);
#else
    return 0;
#endif
  }

  /// Shares out the calls of `body(i)` for each i below `count`.
  template <class Body>
  ZONO_INLINE void for_each(int count, const Body& body) const {
    for (int i = rank(); i < count; i += kSize) {
      body(i);
    }
  }

  /// Afterwards each thread sees what the others have written.
  ZONO_INLINE void wait() const { any_in_block(false); }

  ZONO_INLINE std::uint64_t greatest(std::uint64_t value) const {
#ifdef __CUDA_ARCH__
    const auto in_warp = [](std::uint64_t own) {
      const unsigned high = greatest_in_warp(own >> 32);
      return std::uint64_t{high} << 32 | greatest_in_warp(own >> 32 == high ? own : 0);
    };
    __shared__ std::uint64_t of_warps[kSize / kWarpSize];
    if (value = in_warp(value); lane_index() == 0) {
      of_warps[rank() / kWarpSize] = value;
    }
    wait();
    value = in_warp(of_warps[lane_index() % (kSize / kWarpSize)]);
    wait();
#endif
    return value;
  }

  template <class T, std::size_t kCount>
  ZONO_INLINE std::array<T, kCount> sum(std::array<T, kCount> values) const {
#ifdef __CUDA_ARCH__
    __shared__ T of_warps[kSize / kWarpSize + 1][kCount];
    each<kCount>([&](int k) {
      if (const T part = sum_in_warp(values[k]); lane_index() == 0) {
        of_warps[rank() / kWarpSize + 1][k] = part;
      }
    });
    wait();
    if (rank() < kCount) {
      T total = 0;
      each<kSize / kWarpSize>([&](int warp) { total += of_warps[warp + 1][rank()]; });
      of_warps[0][rank()] = total;
    }
    wait();
    each<kCount>([&](int k) { values[k] = of_warps[0][k]; });
#endif
    return values;
  }
};

/// `atomic_max`. On a GPU, the lanes of a warp must call this together and for the same cell.
ZONO_INLINE void raise_together(std::uint32_t& cell, std::uint32_t value) {
#ifdef __CUDA_ARCH__
  value = greatest_in_warp(value);
  if (lane_index() != 0) {
    return;
  }
#endif
  atomic_max(cell, value);
}

/// For groups that share no memory of their own.
struct NoScratch {};

#ifdef __CUDACC__
template <class Body>
__global__ __launch_bounds__(Body::kThreads) void group_kernel(Predecessor predecessor,
                                                               const __grid_constant__ Body body) {
  predecessor.await();
  extern __shared__ uint4 group_scratch[];
  body(Group<Body::kThreads>(), blockIdx.x,
       *reinterpret_cast<typename Body::Scratch*>(group_scratch));
}
#endif

/// Calls `body(group, i, scratch)` for each i below `count`. On a GPU a group has `Body::kThreads`.
/// The scratch is a `Body::Scratch` that is not initialised.
template <class Body>
void for_each_group(const ThisBackend& backend, [[maybe_unused]] const char* name, int count,
                    const Body& body) {
#ifdef __CUDACC__
  launch(backend, name, group_kernel<Body>, {count, Body::kThreads, sizeof(typename Body::Scratch)},
         body);
#else
  static_assert(Body::kThreads % 32 == 0, "a GPU needs whole warps");
  backend.parallel_for(count, 1, [&](index_t item, index_t /*end*/) {
    typename Body::Scratch scratch;
    body(Group<1>(), static_cast<int>(item), scratch);
  });
#endif
}

}  // namespace zono
