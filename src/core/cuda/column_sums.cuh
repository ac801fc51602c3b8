#pragma once

#include <bit>

#include "core/cuda/launch.cuh"
#include "core/math/integers.hpp"
#include "core/parallel/column_sums.hpp"

namespace zono {

/// Combines over the block's y axis. The threads with y = 0 get the result.
template <class Combine>
__device__ Sums combine_in_block(Sums sums, const Combine& combine) {
  __shared__ Sums shared[kBlockSize];
  const unsigned place = threadIdx.y * blockDim.x + threadIdx.x;
  for (unsigned half = kBlockSize / 2; half >= blockDim.x; half /= 2) {
    if (place >= half && place < 2 * half) {
      shared[place] = sums;
    }
    __syncthreads();
    if (place < half) {
      sums = combine(sums, shared[place + half]);
    }
  }
  return sums;
}

/// Each block makes one part, and the last to finish combines them.
template <class Term, class Finish, class Combine>
__global__ __launch_bounds__(kBlockSize) void sum_columns_kernel(
    Predecessor predecessor, index_t rows, int columns, Sums* parts, std::uint32_t* finished_parts,
    const __grid_constant__ Term term, const __grid_constant__ Finish finish, Combine combine) {
  predecessor.await();
  const int column = threadIdx.x;
  const bool has_column = column < columns;
  Sums sums{};
#pragma unroll 4
  for (index_t row = blockIdx.x * blockDim.y + threadIdx.y; has_column && row < rows;
       row += gridDim.x * blockDim.y) {
    sums = combine(sums, term(row, column));
  }
  sums = combine_in_block(sums, combine);
  if (threadIdx.y == 0 && has_column) {
    parts[blockIdx.x * columns + column] = sums;
    __threadfence();
  }
  __syncthreads();

  const bool is_leader = threadIdx.x == 0 && threadIdx.y == 0;
  // The count wraps to zero, ready for the next sum.
  if (!any_in_block(is_leader && atomicInc(finished_parts, gridDim.x - 1) == gridDim.x - 1)) {
    return;
  }
  __threadfence();
  sums = {};
  for (unsigned part = threadIdx.y; has_column && part < gridDim.x; part += blockDim.y) {
    sums = combine(sums, parts[part * columns + column]);
  }
  sums = combine_in_block(sums, combine);
  if (threadIdx.y == 0 && has_column) {
    finish(column, sums);
  }
}

template <class Term, class Finish, class Combine = Add>
void sum_columns(const CudaBackend& gpu, const char* name, ColumnSums& table, const Term& term,
                 const Finish& finish, const Combine& combine = {}) {
  const unsigned width = std::bit_ceil<unsigned>(table.columns);
  const dim3 threads(width, kBlockSize / width);
  const index_t blocks =
      std::clamp<index_t>(ceil_div<index_t>(table.rows, threads.y), 1, ColumnSums::kMaxParts);
  launch(gpu, name, sum_columns_kernel<Term, Finish, Combine>, {blocks, threads}, table.rows,
         table.columns, table.parts.data(), table.finished_parts.data(), term, finish, combine);
}

}  // namespace zono
