#pragma once

// What mathematics needs in order to be written once for the host's compiler and for nvcc.

#include <atomic>
#include <cstdint>

#include "zono/types.hpp"

#define ZONO_INLINE ZONO_HOST_DEVICE inline __attribute__((always_inline))

#ifdef __CUDA_ARCH__
#define ZONO_UNROLL _Pragma("unroll")
#else
#define ZONO_UNROLL
#endif

namespace zono {

#ifdef __CUDA_ARCH__
constexpr bool kOnHost = false;
#else
constexpr bool kOnHost = true;
#endif

template <std::integral I>
ZONO_INLINE constexpr I ceil_div(I dividend, I divisor) {
  return (dividend + divisor - 1) / divisor;
}

/// A product that is never fused into an addition, so that every device rounds alike.
/// The host's compiler is told the same by -ffp-contract=off.
ZONO_INLINE double unfused_product(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(a, b);
#else
  return a * b;
#endif
}

// These atomics are relaxed: the end of a kernel or of a parallel loop does the ordering.

ZONO_INLINE std::uint32_t atomic_load(std::uint32_t& cell) {
#ifdef __CUDA_ARCH__
  return *static_cast<volatile std::uint32_t*>(&cell);
#else
  return std::atomic_ref(cell).load(std::memory_order_relaxed);
#endif
}

/// Stores `value` if the cell holds zero. Returns what it held.
ZONO_INLINE std::uint32_t atomic_claim(std::uint32_t& cell, std::uint32_t value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(&cell, 0U, value);
#else
  std::uint32_t held = 0;
  std::atomic_ref(cell).compare_exchange_strong(held, value, std::memory_order_relaxed);
  return held;
#endif
}

/// Returns what the cell held.
template <std::unsigned_integral I>
ZONO_INLINE I atomic_add(I& cell, I value) {
#ifdef __CUDA_ARCH__
  return __nv_atomic_fetch_add(&cell, value, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
#else
  return std::atomic_ref(cell).fetch_add(value, std::memory_order_relaxed);
#endif
}

template <std::unsigned_integral I>
ZONO_INLINE void atomic_max(I& cell, I value) {
#ifdef __CUDA_ARCH__
  __nv_atomic_max(&cell, value, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
#else
  const std::atomic_ref shared(cell);
  I held = shared.load(std::memory_order_relaxed);
  while (held < value && !shared.compare_exchange_weak(held, value, std::memory_order_relaxed)) {
  }
#endif
}

}  // namespace zono
