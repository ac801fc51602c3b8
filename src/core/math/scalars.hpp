#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/math/portable.hpp"

namespace zono {

/// What a bad value makes of the results that depend on it, which a deferred call shows.
template <Real T>
constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

/// For hot loops, since no compiler fuses by itself: fused on a GPU, and never on the host.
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

/// 2^x, which may be off in the last two digits, and 0 where it would be subnormal.
template <Real T>
ZONO_INLINE T quick_exp2(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return std::exp2(x);
}

template <Real T>
ZONO_INLINE T inverse_root(T x) {
#ifdef __CUDA_ARCH__
  return rsqrt(x);
#else
  return 1 / std::sqrt(x);
#endif
}

}  // namespace zono
