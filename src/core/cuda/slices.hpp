#pragma once

#include <algorithm>
#include <chrono>

#include "core/cuda/backend.hpp"

namespace zono {

/// Calls `launch(first, count)` for consecutive runs of `blocks`, each short enough for an
/// interrupt to end the call soon. `cost` bounds the operations of one block.
template <class Launch>
void in_slices(const CudaBackend& gpu, index_t blocks, double cost, const Launch& launch) {
  using Clock = std::chrono::steady_clock;
  constexpr double kCostPerMultiprocessor = 3e10;
  constexpr std::chrono::milliseconds kShort(50);
  double size = std::max(kCostPerMultiprocessor / cost, 1.0) * gpu.multiprocessors();
  for (index_t first = 0; first < blocks;) {
    // A small last slice would leave most of the GPU idle.
    const index_t left = blocks - first;
    const index_t count =
        static_cast<double>(left) < 1.5 * size ? left : static_cast<index_t>(size);
    const Clock::time_point start = Clock::now();
    launch(first, count);
    first += count;
    if (first < blocks) {
      wait_and_poll(gpu);
      size *= Clock::now() - start < kShort ? 2 : 1;
    }
  }
}

}  // namespace zono
