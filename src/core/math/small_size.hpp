#pragma once

#include "core/math/assert.hpp"
#include "core/math/portable.hpp"

namespace zono {

/// A size of at most `kLimit`, and exactly that if `kExact`. On a GPU, loops over it unroll either
/// way, so arrays of `kMost` elements stay in registers.
template <int kLimit, bool kExact>
class SmallSize {
 public:
  static constexpr int kMost = kLimit;

  ZONO_INLINE explicit SmallSize(int value) : value_(value) {
    ZONO_ASSERT(kExact ? value == kLimit : value <= kLimit);
  }

  ZONO_INLINE int operator()() const { return kExact ? kLimit : value_; }

  /// Calls `body(i)` for i = 0, 1, ... below the size.
  template <class Body>
  ZONO_INLINE void each(const Body& body) const {
    // GCC would leave a long body rolled up, and its arrays in memory.
    if constexpr (kExact && kLimit <= 3) {
      zono::each<kLimit>(body);
    } else {
      ZONO_UNROLL
      for (int i = 0; i < kLimit; ++i) {
        if (i < (*this)()) {
          body(i);
        }
      }
    }
  }

  template <class Body>
  ZONO_INLINE void each_but_last(const Body& body) const {
    SmallSize<kLimit - 1, kExact>(value_ - 1).each(body);
  }

 private:
  int value_;
};

/// Calls `body` with `value` as a `SmallSize`, which is exact if `value` is one of `kCompiled`.
template <int kLimit, int... kCompiled, class Body>
void with_small_size(int value, const Body& body) {
  const auto run_if_equal = [&]<int kValue>() {
    if (value == kValue) {
      body(SmallSize<kValue, true>(value));
    }
    return value == kValue;
  };
  if (!(run_if_equal.template operator()<kCompiled>() || ...)) {
    body(SmallSize<kLimit, false>(value));
  }
}

}  // namespace zono
