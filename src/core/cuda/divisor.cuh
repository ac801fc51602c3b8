#pragma once

#include <cstdint>

#include "core/math/portable.hpp"

namespace zono {

/// Divides by multiplying, in a quarter of the instructions.
class Divisor {
 public:
  struct Division {
    std::uint32_t quotient;
    std::uint32_t remainder;
  };

  Divisor() = default;
  ZONO_INLINE explicit Divisor(std::uint32_t value) : value_(value), inverse_(~0U / value) {}

  ZONO_INLINE std::uint32_t value() const { return value_; }

  __device__ Division divide(std::uint32_t dividend) const {
    // The inverse is rounded down, so this may be one short.
    const std::uint32_t quotient = __umulhi(dividend, inverse_);
    const std::uint32_t remainder = dividend - quotient * value_;
    return remainder < value_ ? Division{quotient, remainder}
                              : Division{quotient + 1, remainder - value_};
  }

 private:
  std::uint32_t value_;
  std::uint32_t inverse_;
};

}  // namespace zono
