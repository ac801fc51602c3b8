#pragma once

// Steps in float64 that need only a bound, for which a GPU has short instructions.

#include <cmath>

#include "core/math/portable.hpp"

namespace zono {

/// These may be off by 2^-19.
ZONO_INLINE double rough_inverse(double x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
#else
  return 1 / x;
#endif
}

ZONO_INLINE double rough_root(double x) {
#ifdef __CUDA_ARCH__
  double inverse = 0;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
  return x * inverse;
#else
  return std::sqrt(x);
#endif
}

/// Rounded up. The host may add a unit in the last place more.
ZONO_INLINE double sum_or_above(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dadd_ru(a, b);
#else
  return (a + b) + std::abs(a + b) * 0x1p-52;
#endif
}

}  // namespace zono
