#pragma once

#include <limits>

#include "core/math/quaternion.hpp"
#include "core/math/scalars.hpp"

namespace zono::so3 {

template <Real T>
struct Box {
  Quaternion<T> lower;
  Quaternion<T> upper;

  /// The point of the box that is nearest to `q`.
  ZONO_INLINE Quaternion<T> clamped(Quaternion<T> q) const {
    each<4>([&](int i) { q[i] = lesser(greater(q[i], lower[i]), upper[i]); });
    return q;
  }

  ZONO_INLINE Box joined(Box other) const {
    each<4>([&](int i) {
      other.lower[i] = lesser(lower[i], other.lower[i]);
      other.upper[i] = greater(upper[i], other.upper[i]);
    });
    return other;
  }
};

/// A point whose squared length is so near to 1 counts as unit.
template <Real T>
constexpr T kUnitSlack = 8 * std::numeric_limits<T>::epsilon();

}  // namespace zono::so3
