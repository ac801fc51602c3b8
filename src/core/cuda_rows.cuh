#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "core/cuda_launch.cuh"
#include "core/cuda_warp.cuh"

namespace zono {

/// Writes one row for each lane. The rows go through shared memory, so that the warp stores whole
/// lines. All lanes must write together.
class WarpRowWriter {
 public:
  /// `count` rows are left from `first`, the warp's own.
  __device__ WarpRowWriter(index_t first, index_t count, uint4* stage)
      : first_(first), rows_(count < kWarpSize ? count : kWarpSize), stage_(stage) {}

  /// Lanes past the end repeat the last row.
  __device__ index_t row() const { return first_ + min(lane_index(), rows_ - 1); }

  template <class T, std::size_t kWidth>
  __device__ void write(T* rows, const std::array<T, kWidth>& values) const {
    struct alignas(std::gcd(sizeof(values), sizeof(uint4))) Row {
      std::array<T, kWidth> values;
    };
    __syncwarp();
    reinterpret_cast<Row*>(stage_)[lane_index()] = {values};
    __syncwarp();

    T* out = rows + first_ * kWidth;
    if (rows_ == kWarpSize && reinterpret_cast<std::uintptr_t>(out) % sizeof(uint4) == 0) {
      constexpr int kChunks = kWarpSize * sizeof(Row) / sizeof(uint4);
      each<ceil_div(kChunks, kWarpSize)>([&](int round) {
        if (const int chunk = round * kWarpSize + lane_index(); chunk < kChunks) {
          reinterpret_cast<uint4*>(out)[chunk] = stage_[chunk];
        }
      });
    } else {
#pragma unroll 1
      for (int i = lane_index(); i < rows_ * kWidth; i += kWarpSize) {
        out[i] = reinterpret_cast<const T*>(stage_)[i];
      }
    }
  }

 private:
  index_t first_;
  int rows_;
  uint4* stage_;
};

constexpr int kRowsPerBlock = 2 * kWarpSize;

template <int kResidentBlocks, class Body>
__global__ __launch_bounds__(kRowsPerBlock, kResidentBlocks) void for_each_row_kernel(
    index_t count, const __grid_constant__ Body body) {
  __shared__ uint4 stages[kRowsPerBlock / kWarpSize][kWarpSize * Body::kRowBytes / sizeof(uint4)];
  const index_t first = thread_index() - lane_index();
  if (first < count) {
    body(WarpRowWriter(first, count - first, stages[threadIdx.x / kWarpSize]));
  }
}

/// Calls `body(writer)` for each row below `count`, in threads of at most `kRegisters` registers.
/// No row is longer than `Body::kRowBytes`. Its twin for the host is in rows.hpp.
template <int kRegisters, class Body>
void for_each_row(const CudaBackend& gpu, const char* name, index_t count, const Body& body) {
  constexpr int kResidentBlocks = 64 * 1024 / kRegisters / kRowsPerBlock;
  launch(gpu, name, for_each_row_kernel<kResidentBlocks, Body>,
         {.blocks = ceil_div<index_t>(count, kRowsPerBlock), .threads = kRowsPerBlock}, count,
         body);
}

}  // namespace zono
