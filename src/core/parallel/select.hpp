#pragma once

// Picking items, and finding where sorted ones begin. For sources in a folder common/.

#include <cstdint>

#include "core/math/integers.hpp"
#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono {

/// The i below `count` for which `keep(i)` holds, ascending. Waits for their number.
template <class Keep>
Array<std::uint32_t, 1> select(const ThisBackend& backend, const char* name, index_t count,
                               const Keep& keep, index_t cost = 1) {
  constexpr int kRun = kThisIsGpu ? 4 : 32;
  auto masks = backend.allocate<std::uint32_t>(ceil_div<index_t>(count, kRun));
  const auto mark = [=, out = masks.data()] ZONO_ANYWHERE(index_t run) {
    std::uint32_t mask = 0;
    std::uint32_t kept = 0;
    for (int k = 0; k < kRun && run * kRun + k < count; ++k) {
      const std::uint32_t bit = keep(run * kRun + k) ? 1 : 0;
      mask |= bit << k;
      kept += bit;
    }
    out[run] = mask;
    return kept;
  };
  const auto starts = lay_out(backend, name, masks.size(), mark, kRun * cost);
  auto chosen = backend.allocate<std::uint32_t>(total_of(backend, starts));
  const auto write = [marks = masks.data(), start = starts.data(), out = chosen.data()]
      ZONO_ANYWHERE(index_t run) {
        std::uint32_t place = start[run];
        for (std::uint32_t mask = marks[run]; mask != 0; mask &= mask - 1) {
          out[place++] = run * kRun + lowest_bit(mask);
        }
      };
  for_each(backend, name, masks.size(), write, kRun);
  return chosen;
}

/// For `count` items whose `segment(i)` ascends: where each of the `segments` starts, and `count`.
template <class Segment>
Array<std::uint32_t, 1> segment_starts(const ThisBackend& backend, const char* name, index_t count,
                                       index_t segments, const Segment& segment) {
  // After one search, the host walks on.
  constexpr index_t kRun = kThisIsGpu ? 1 : 1024;
  auto starts = backend.allocate<std::uint32_t>(segments + 1);
  const auto search = [=, out = starts.data()] ZONO_ANYWHERE(index_t run) {
    index_t s = run * kRun;
    const auto is_before = [&](index_t i) { return static_cast<index_t>(segment(i)) < s; };
    index_t item = partition_point(0, count, is_before);
    for (; s <= segments && s < (run + 1) * kRun; ++s) {
      while (!kIsOnGpu && item < count && is_before(item)) {
        ++item;
      }
      out[s] = item;
    }
  };
  for_each(backend, name, ceil_div(segments + 1, kRun), search, 8 * kRun);
  return starts;
}

}  // namespace zono
