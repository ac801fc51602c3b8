#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "core/math/integers.hpp"

namespace zono {

/// Writes one row for each lane. The rows go through shared memory, so that the warp stores whole
/// lines. All lanes must write together.
template <int kStageBytes>
class WarpRowWriter {
 public:
  __device__ WarpRowWriter(index_t count, uint4* stage) : count_(count), stage_(stage) {}

  /// Threads past the end repeat the last row, and store nothing.
  __device__ index_t row() const { return std::min(thread_index(), count_ - 1); }

  template <class T, std::size_t kWidth>
  __device__ void write(T* rows, const std::array<T, kWidth>& values) const {
    struct alignas(std::gcd(sizeof(values), sizeof(uint4))) Row {
      std::array<T, kWidth> values;
    };
    constexpr int kAtOnce = std::min<int>(std::bit_floor(kStageBytes / sizeof(Row)), kWarpSize);
    ZONO_NO_UNROLL
    for (int first_lane = 0; first_lane < kWarpSize; first_lane += kAtOnce) {
      __syncwarp();
      if (lane_index() / kAtOnce * kAtOnce == first_lane) {
        reinterpret_cast<Row*>(stage_)[lane_index() % kAtOnce] = {values};
      }
      __syncwarp();
      const index_t first = thread_index() - lane_index() + first_lane;
      store<kAtOnce * kWidth>(rows + first * kWidth, (count_ - first) * index_t{kWidth});
    }
  }

 private:
  /// Stores what is staged, but no more than `room` elements.
  template <int kStaged, class T>
  __device__ void store(T* out, index_t room) const {
    constexpr int kChunks = kStaged * sizeof(T) / sizeof(uint4);
    static_assert(kChunks * sizeof(uint4) == kStaged * sizeof(T));
    if (room >= kStaged && reinterpret_cast<std::uintptr_t>(out) % sizeof(uint4) == 0) {
      each<ceil_div(kChunks, kWarpSize)>([&](int round) {
        if (const int chunk = round * kWarpSize + lane_index(); chunk < kChunks) {
          reinterpret_cast<uint4*>(out)[chunk] = stage_[chunk];
        }
      });
    } else {
      ZONO_NO_UNROLL
      for (int i = lane_index(); i < kStaged && i < room; i += kWarpSize) {
        out[i] = reinterpret_cast<const T*>(stage_)[i];
      }
    }
  }

  index_t count_;
  uint4* stage_;
};

template <int kThreads, int kRegisters, class Body>
__global__ __launch_bounds__(kThreads, 64 * 1024 / kRegisters / kThreads) void for_each_row_kernel(
    Predecessor predecessor, index_t count, const __grid_constant__ Body body) {
  predecessor.await();
  constexpr int kWarps = kThreads / kWarpSize;
  constexpr int kStageBytes =
      std::min({kWarpSize * Body::kRowBytes, kSharedBytes / kWarps, 6 * 1024});
  __shared__ uint4 stages[kWarps][kStageBytes / sizeof(uint4)];
  body(WarpRowWriter<kStageBytes>(count, stages[threadIdx.x / kWarpSize]));
}

/// Calls `body(writer)` for each row below `count`, on every thread of whole blocks, each with
/// at most `kRegisters`. No row is longer than `Body::kRowBytes`. Its twin for the host is in
/// rows.hpp.
template <int kThreads, int kRegisters, class Body>
void for_each_row(const CudaBackend& gpu, const char* name, index_t count, const Body& body) {
  launch(gpu, name, for_each_row_kernel<kThreads, kRegisters, Body>,
         {.blocks = ceil_div<index_t>(count, kThreads), .threads = kThreads}, count, body);
}

}  // namespace zono
