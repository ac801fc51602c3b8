#pragma once

// The integer arithmetic of the walk.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/math/portable.hpp"

namespace zono::voronoi {

/// From four dimensions on, a matrix is scaled until its greatest entry is between 1 and 2, and
/// rounded to multiples of `kGridStep`. As integers, these leave 11 bits for their combinations.
constexpr double kGridStep = 0x1p-51;
using Exact = std::int64_t;

/// Compound numbers overload this.
template <class N>
  requires std::is_arithmetic_v<N>
ZONO_INLINE N plus_product(N sum, int factor, N value) {
  return sum + factor * value;
}

/// The x for which x * odd is 1 once it has wrapped around, by Newton's iteration.
template <class Unsigned>
ZONO_INLINE constexpr Unsigned inverse_of_odd(Unsigned odd) {
  Unsigned inverse = odd;
  for (std::size_t good_bits = 3; good_bits < 8 * sizeof(Unsigned); good_bits *= 2) {
    inverse *= 2 - odd * inverse;
  }
  return inverse;
}

/// The divisor is 2 or 3, and leaves no remainder.
ZONO_INLINE Exact divided(Exact value, int divisor) {
  return divisor == 2 ? value >> 1 : static_cast<Exact>(value * inverse_of_odd<std::uint64_t>(3));
}

}  // namespace zono::voronoi
