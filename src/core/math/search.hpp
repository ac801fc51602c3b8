#pragma once

#include <type_traits>

#include "core/math/assert.hpp"
#include "core/math/portable.hpp"

namespace zono {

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

/// The first index from `begin` at which `sorted` holds `value` or more, or `end`. No branch
/// depends on the values, since half of them would be mispredicted.
template <class T>
ZONO_INLINE index_t lower_bound(const T* sorted, index_t begin, index_t end,
                                std::type_identity_t<T> value) {
  ZONO_ASSERT(begin >= end || sorted[begin] <= sorted[end - 1]);
  for (index_t length = end - begin; length > 0; length >>= 1) {
    const index_t half = length >> 1;
    begin += (length - half) & -static_cast<index_t>(sorted[begin + half] < value);
  }
  return begin;
}

}  // namespace zono
