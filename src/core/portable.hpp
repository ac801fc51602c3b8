#pragma once

// What mathematics needs in order to be written once for the host's compiler and for nvcc.

#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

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

namespace zono {

#ifdef __CUDA_ARCH__
constexpr bool kIsOnGpu = true;
#else
constexpr bool kIsOnGpu = false;
#endif

template <std::integral I>
ZONO_INLINE constexpr I ceil_div(I dividend, I divisor) {
  return (dividend + divisor - 1) / divisor;
}

template <std::integral I>
ZONO_INLINE constexpr I round_up(I value, I step) {
  return ceil_div(value, step) * step;
}

/// The first index from `begin` at which `is_before` is false, or `end`. It must not turn true
/// again after that.
template <class Predicate>
ZONO_INLINE index_t partition_point(index_t begin, index_t end, const Predicate& is_before) {
  while (begin < end) {
    const index_t middle = (begin + end) >> 1;
    if (is_before(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// The first index from `begin` at which `sorted` holds `value` or more, or `end`.
template <class T>
ZONO_INLINE index_t lower_bound(const T* sorted, index_t begin, index_t end,
                                std::type_identity_t<T> value) {
  return partition_point(begin, end, [=](index_t i) { return sorted[i] < value; });
}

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

/// A product that is never fused into an addition, so that every device rounds alike.
/// The host's compiler is told the same by -ffp-contract=off.
ZONO_INLINE double unfused_product(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(a, b);
#else
  return a * b;
#endif
}

ZONO_INLINE float unfused_product(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fmul_rn(a, b);
#else
  return a * b;
#endif
}

/// Always fused on a GPU and never on the host, so that each rounds alike wherever it is inlined.
template <Real T>
ZONO_INLINE T multiply_add(T a, T b, T c) {
  if constexpr (kIsOnGpu) {
    return std::fma(a, b, c);
  } else {
    return a * b + c;
  }
}

// One instruction each, on either device. What they make of NaN differs.

template <class T>
ZONO_INLINE T lesser(T a, T b) {
  if constexpr (kIsOnGpu && Real<T>) {
    return std::fmin(a, b);
  } else {
    return a < b ? a : b;
  }
}

template <class T>
ZONO_INLINE T greater(T a, T b) {
  if constexpr (kIsOnGpu && Real<T>) {
    return std::fmax(a, b);
  } else {
    return a > b ? a : b;
  }
}

/// A square root that may be off in the last digit, and take a subnormal number for 0.
template <Real T>
ZONO_INLINE T quick_root(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  } else {
    x = std::sqrt(x);
  }
  return x;
#else
  return std::sqrt(x);
#endif
}

/// A quotient that may be off in the last two digits, by a divisor that is a normal number below
/// 2^126.
template <Real T>
ZONO_INLINE T quick_quotient(T dividend, T divisor) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(divisor));
    return dividend * divisor;
  }
#endif
  return dividend / divisor;
}

template <Real T>
ZONO_INLINE T inverse_root(T x) {
#ifdef __CUDA_ARCH__
  return rsqrt(x);
#else
  return 1 / std::sqrt(x);
#endif
}

/// The place of the lowest bit that is set.
ZONO_INLINE int lowest_bit(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __ffs(bits) - 1;
#else
  return std::countr_zero(bits);
#endif
}

ZONO_INLINE int bit_width(std::uint64_t bits) {
#ifdef __CUDA_ARCH__
  return 64 - __clzll(bits);
#else
  return static_cast<int>(std::bit_width(bits));
#endif
}

/// On a GPU, waits for all threads of the block and tells whether the condition holds for any.
ZONO_INLINE bool any_in_block(bool condition) {
#ifdef __CUDA_ARCH__
  return __syncthreads_or(condition) != 0;
#else
  return condition;
#endif
}

// These atomics are relaxed: the end of a kernel or of a parallel loop does the ordering.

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

}  // namespace zono
