#pragma once

#include <array>

#include "core/math/scalars.hpp"

namespace zono {

/// Consecutive numbers, moved by one load or store.
template <class T, int kSize>
struct alignas(kSize * sizeof(T) < 16 ? kSize * sizeof(T) : 16) Pack {
  std::array<T, kSize> lanes;

  ZONO_INLINE static Pack load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  ZONO_INLINE void store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }

  ZONO_INLINE void add(T factor, const Pack& other) {
    ZONO_UNROLL
    for (int i = 0; i < kSize; ++i) {
      lanes[i] = multiply_add(factor, other.lanes[i], lanes[i]);
    }
  }

  ZONO_INLINE T dot(const Pack& other) const {
    T sum = lanes[0] * other.lanes[0];
    ZONO_UNROLL
    for (int i = 1; i < kSize; ++i) {
      sum = multiply_add(lanes[i], other.lanes[i], sum);
    }
    return sum;
  }
};

}  // namespace zono
