#pragma once

// These atomics are relaxed: the end of a kernel or of a parallel loop does the ordering.

#include <atomic>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "core/math/portable.hpp"

namespace zono {

/// The name by which CUDA's atomics know an unsigned type.
template <std::unsigned_integral I>
using CudaWord = std::conditional_t<sizeof(I) == 8, unsigned long long, unsigned>;

template <std::unsigned_integral I>
ZONO_INLINE I atomic_read(I& cell) {
#ifdef __CUDA_ARCH__
  return *static_cast<volatile I*>(&cell);
#else
  return std::atomic_ref(cell).load(std::memory_order_relaxed);
#endif
}

ZONO_INLINE void atomic_or(std::uint32_t& cell, std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  atomicOr(&cell, bits);
#else
  std::atomic_ref(cell).fetch_or(bits, std::memory_order_relaxed);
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
  return atomicAdd(reinterpret_cast<CudaWord<I>*>(&cell), value);
#else
  return std::atomic_ref(cell).fetch_add(value, std::memory_order_relaxed);
#endif
}

/// Returns what the cell held.
template <std::unsigned_integral I>
ZONO_INLINE I atomic_max(I& cell, I value) {
#ifdef __CUDA_ARCH__
  return atomicMax(reinterpret_cast<CudaWord<I>*>(&cell), value);
#else
  const std::atomic_ref shared(cell);
  I held = shared.load(std::memory_order_relaxed);
  while (held < value && !shared.compare_exchange_weak(held, value, std::memory_order_relaxed)) {
  }
  return held;
#endif
}

/// As `atomic_max`, for a cell that many threads offer little new.
template <std::unsigned_integral I>
ZONO_INLINE void atomic_raise(I& cell, I value) {
#ifdef __CUDA_ARCH__
  if (value <= __ldca(reinterpret_cast<CudaWord<I>*>(&cell))) {
    return;
  }
#endif
  atomic_max(cell, value);
}

ZONO_INLINE void atomic_min(double& cell, double value) {
#ifdef __CUDA_ARCH__
  auto* const bits = reinterpret_cast<unsigned long long*>(&cell);
  for (unsigned long long held = *bits; value < __longlong_as_double(held);) {
    held = atomicCAS(bits, held, __double_as_longlong(value));
  }
#else
  const std::atomic_ref shared(cell);
  double held = shared.load(std::memory_order_relaxed);
  while (value < held && !shared.compare_exchange_weak(held, value, std::memory_order_relaxed)) {
  }
#endif
}

/// An exchange that does order: the next thread to take the cell sees all that this one has
/// written.
ZONO_INLINE std::uint32_t hand_over(std::uint32_t& cell, std::uint32_t value) {
#ifdef __CUDA_ARCH__
  __threadfence();
  const std::uint32_t held = atomicExch(&cell, value);
  __threadfence();
  return held;
#else
  return std::atomic_ref(cell).exchange(value, std::memory_order_acq_rel);
#endif
}

/// For a cell that a GPU's threads share, but that the host gives to one thread at a time.
ZONO_INLINE void deposit(double& cell, double amount) {
#ifdef __CUDA_ARCH__
  atomicAdd(&cell, amount);
#else
  cell += amount;
#endif
}

}  // namespace zono
