#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

#include "core/math/assert.hpp"
#include "core/math/portable.hpp"

namespace zono {

template <std::integral I>
ZONO_INLINE constexpr I ceil_div(I dividend, I divisor) {
  ZONO_ASSERT(divisor > 0);
  return (dividend + divisor - 1) / divisor;
}

template <std::integral I>
ZONO_INLINE constexpr I round_up(I value, I step) {
  return ceil_div(value, step) * step;
}

/// The place of the lowest bit that is set.
ZONO_INLINE int lowest_bit(std::uint32_t bits) {
  ZONO_ASSERT(bits != 0);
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

}  // namespace zono
