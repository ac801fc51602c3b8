#pragma once

#include <cmath>

#include "core/math/scalars.hpp"
#include "core/math/vector.hpp"

namespace zono::align {

/// The bounds of some points.
struct Box {
  Vector3 low;
  Vector3 high;

  ZONO_INLINE void include(const Box& other) {
    each<3>([&](int axis) {
      low[axis] = lesser(low[axis], other.low[axis]);
      high[axis] = greater(high[axis], other.high[axis]);
    });
  }

  ZONO_INLINE double squared_gap(const Vector3& point) const {
    Vector3 nearest;
    each<3>([&](int axis) { nearest[axis] = lesser(greater(point[axis], low[axis]), high[axis]); });
    return squared_norm(point - nearest);
  }
};

/// The axis of the entry that is greatest in magnitude.
ZONO_INLINE int main_axis(const Vector3& a) {
  if (std::abs(a[0]) >= std::abs(a[1]) && std::abs(a[0]) >= std::abs(a[2])) {
    return 0;
  }
  return std::abs(a[1]) >= std::abs(a[2]) ? 1 : 2;
}

}  // namespace zono::align
