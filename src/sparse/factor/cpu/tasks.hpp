#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>

#include "sparse/factor/sweep.hpp"

namespace zono::sparse {

/// Counts finished tiles. In a front that is one task, it does nothing.
class HostCounter {
 public:
  HostCounter(const Front& front, std::uint32_t* counters, index_t index)
      : cell_(front.is_split() ? counters + index : nullptr) {}

  void await(std::uint32_t count) const {
    while (cell_ != nullptr && std::atomic_ref(*cell_).load(std::memory_order_acquire) < count) {
      std::this_thread::yield();
    }
  }

  void publish(std::uint32_t count) const {
    if (cell_ != nullptr) {
      std::atomic_ref(*cell_).store(count, std::memory_order_release);
    }
  }

 private:
  std::uint32_t* cell_;
};

/// A tile's columns are too short for the processor to see the next ones coming.
ZONO_INLINE void prefetch_later_column(const double* column, index_t stride, int rows) {
  constexpr int kAhead = 8;
  constexpr int kLine = 8;
  for (int row = 0; row < rows + kLine / 2; row += kLine) {
    __builtin_prefetch(column + kAhead * stride + row, 0, 2);
  }
}

/// Calls `body(task, turn)` on all cores for each turn below `turns`. Tasks start in order, and
/// the pool finishes those that it has started, even after an interrupt, so none waits in vain.
template <class Body>
void run_in_order(const CpuBackend& cpu, const Sweep& sweep, index_t begin, index_t end,
                  index_t turns, const Body& body) {
  const index_t count = (end - begin) * turns;
  const index_t grain =
      sweep.tile_count > 0 ? 1 : std::min<index_t>(count / (16 * num_threads()), 8);
  std::atomic<index_t> next = 0;
  cpu.parallel_for(count, grain, [&](index_t first, index_t last) {
    // The pool keeps no order, so its range gives only the length.
    const index_t start = next.fetch_add(last - first);
    for (index_t i = start; i < start + last - first; ++i) {
      body(begin + i / turns, i % turns);
    }
  });
}

}  // namespace zono::sparse
