#pragma once

// What mathematics needs in order to be written once for the host's compiler and for nvcc.

#include "zono/types.hpp"

#define ZONO_INLINE ZONO_HOST_DEVICE inline __attribute__((always_inline))

#ifdef __CUDA_ARCH__
#define ZONO_UNROLL _Pragma("unroll")
#define ZONO_NO_UNROLL _Pragma("unroll 1")
#define ZONO_FLATTENED ZONO_INLINE
#else
/// For a long function: all that it calls is inlined into it, but the host keeps one copy of it.
#define ZONO_FLATTENED ZONO_HOST_DEVICE inline __attribute__((flatten))
#define ZONO_UNROLL
#define ZONO_NO_UNROLL
#endif

/// Before a short loop. GCC would unroll it first, and then fail to vectorise it.
#ifdef __CUDACC__
#define ZONO_AS_VECTOR
#else
#define ZONO_AS_VECTOR _Pragma("GCC unroll 1")
#endif

namespace zono {

#ifdef __CUDA_ARCH__
constexpr bool kIsOnGpu = true;
#else
constexpr bool kIsOnGpu = false;
#endif

/// Calls `body(i)` for each i below `kCount`, unrolled, so that arrays can stay in registers.
template <int kCount, class Body>
ZONO_INLINE void each(const Body& body) {
#ifdef __CUDACC__
  ZONO_UNROLL
#else
#pragma GCC unroll 32
#endif
  for (int i = 0; i < kCount; ++i) {
    body(i);
  }
}

template <int kOuter, int kInner, class Body>
ZONO_INLINE void each(const Body& body) {
  each<kOuter>([&](int i) { each<kInner>([&](int j) { body(i, j); }); });
}

/// On a GPU, waits for all threads of the block and tells whether the condition holds for any.
ZONO_INLINE bool any_in_block(bool condition) {
#ifdef __CUDA_ARCH__
  return __syncthreads_or(condition) != 0;
#else
  return condition;
#endif
}

/// Only the host needs this: a GPU has other threads to run while one waits.
ZONO_INLINE void prefetch([[maybe_unused]] const void* address) {
#ifndef __CUDA_ARCH__
  __builtin_prefetch(address);
#endif
}

}  // namespace zono
