#pragma once

#include <algorithm>

#include "lattice/tiling.hpp"

namespace zono::lattice {

/// Asks for the rows of a group that comes some way after `place`, in an array of `width` numbers
/// for each point. A patch's lines are too short for the processor to see them coming.
template <class T>
ZONO_INLINE void prefetch_later_group(const Patch& patch, int place, const T* rows, index_t width) {
  constexpr int kAhead = 4 * kGroup;
  constexpr index_t kLine = 64 / sizeof(T);
  constexpr index_t kMostLines = 64;
  const index_t count = std::min(patch.group_size(place + kAhead) * width, kMostLines * kLine);
  if (count > 0) {
    const T* first = rows + patch.point(place + kAhead) * width;
    for (index_t i = 0; i < count; i += kLine) {
      prefetch(first + i);
    }
    prefetch(first + count - 1);
  }
}

}  // namespace zono::lattice
