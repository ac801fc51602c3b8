// The tiles of the inverse on the GPU. A block sums one tile in its registers, from operands that
// it stages by chunks in whichever direction they lie.

#include "core/cuda/launch.cuh"
#include "sparse/factor/cuda/fragment.cuh"
#include "sparse/factor/cuda/tasks.cuh"
#include "sparse/inverse/tile.hpp"

namespace zono::sparse {
namespace {

constexpr int kFragments = kTile / kFragmentColumns;
constexpr int kChunk = 32;

/// With this padding, the lanes that load a fragment use all banks.
using Chunk = double[kChunk][kTile + 4];

struct Shared {
  Chunk left;
  Chunk right;
  Front front;
};

/// Some of an operand's columns, padded with zeros. Other blocks may have just written it.
__device__ void stage(const Operand& operand, int first, Chunk& chunk) {
  constexpr int kLoads = kChunk * kTile / kTileThreads;
  const int thread = threadIdx.x;
  const auto stride = static_cast<int>(operand.stride);
  const auto row = [&](int i) {
    return operand.is_transposed ? thread / 4 % 8 + i % 8 * 8 : thread % kTile;
  };
  const auto column = [&](int i) {
    return operand.is_transposed ? thread % 4 + thread / kWarpSize * 4 + i / 8 * 16
                                 : thread / kTile + 2 * i;
  };
  double values[kLoads];
  each<kLoads>([&](int i) {
    const int c = first + column(i);
    const int offset = operand.is_transposed ? row(i) * stride + c : c * stride + row(i);
    values[i] = row(i) < operand.rows && c < operand.columns ? __ldcg(operand.data + offset) : 0;
  });
  each<kLoads>([&](int i) { chunk[column(i)][row(i)] = values[i]; });
}

class Accumulator {
 public:
  __device__ Accumulator(Shared& shared, std::uint32_t* counters)
      : shared_(shared), counters_(counters) {}

  __device__ void start(int rows, int columns, const Operand* transposed) {
    rows_ = rows;
    columns_ = columns;
    each_entry(sums_, [&](double& entry, int r, int c) {
      const bool is_given = transposed != nullptr && r < rows && c < columns;
      entry = is_given ? __ldcg(transposed->data + r * transposed->stride + c) : 0;
    });
  }

  __device__ void subtract(const Operand& a, const Operand& b) {
    for (int first = 0; first < a.columns; first += kChunk) {
      __syncthreads();
      stage(a, first, shared_.left);
      stage(b, first, shared_.right);
      __syncthreads();
      subtract_chunk(sums_, a.columns - first);
    }
  }

  __device__ void finish(const Operand& b, double* to, index_t stride) {
    Fragment product[kFragments];
    each<kTile / kChunk>([&](int part) {
      if (const int first = part * kChunk; first < columns_) {
        __syncthreads();
        each_entry(sums_, [&](double entry, int r, int c) {
          if (c / kChunk == part) {
            shared_.left[c - first][r] = -entry;
          }
        });
        stage(b, first, shared_.right);
        __syncthreads();
        subtract_chunk(product, columns_ - first);
      }
    });
    each_entry(product, [&](double entry, int r, int c) {
      if (r < rows_ && c < columns_) {
        to[c * stride + r] = entry;
      }
    });
  }

  __device__ void await(int row, int count) const { counter(row).await(count); }
  __device__ void publish(int row, int count) const { counter(row).publish(count); }

 private:
  using Tile = Fragment[kFragments];

  __device__ static int warp_row() { return threadIdx.x / kWarpSize * kWarpRows; }
  __device__ static int row(int half) { return warp_row() + 8 * half + quad_index(); }

  __device__ DeviceCounter counter(int row) const {
    return {shared_.front, counters_, shared_.front.counters + row};
  }

  template <class Body>
  __device__ static void each_entry(Tile& tile, const Body& body) {
    each<kFragments>([&](int f) {
      each<2, 2>([&](int half, int i) {
        body(tile[f].at[half][i], row(half), f * kFragmentColumns + 2 * lane_in_quad() + i);
      });
    });
  }

  __device__ void subtract_chunk(Tile& tile, int depth) const {
    for (int k = lane_in_quad(); k - lane_in_quad() < min(depth, kChunk) && warp_row() < rows_;
         k += kFragmentDepth) {
      const double upper = -shared_.left[k][row(0)];
      const double lower = -shared_.left[k][row(1)];
      each<kFragments>([&](int f) {
        if (f * kFragmentColumns < columns_) {
          tile[f].add_product(upper, lower, shared_.right[k][f * kFragmentColumns + quad_index()]);
        }
      });
    }
  }

  Shared& shared_;
  std::uint32_t* counters_;
  int rows_ = 0;
  int columns_ = 0;
  Tile sums_;
};

__global__ __launch_bounds__(kTileThreads,
                             3) void invert_kernel(Predecessor predecessor,
                                                   const __grid_constant__ Inversion step,
                                                   index_t begin) {
  predecessor.await();
  __shared__ Shared shared;
  const auto [index, member] = draw_task(step.sweep, begin + blockIdx.x, step.sweep.members);
  if (threadIdx.x == 0) {
    shared.front = step.sweep.fronts[step.sweep.task(index).front];
  }
  __syncthreads();
  Accumulator sums(shared, step.sweep.counters.of(member));
  invert_task(sums, step, shared.front, member, index);
}

}  // namespace

void run(const CudaBackend& gpu, const Inversion& step, index_t begin, index_t end) {
  const index_t members = step.sweep.members;
  launch(gpu, "sparse.invert", invert_kernel, {(end - begin) * members, kTileThreads}, step,
         begin * members);
}

}  // namespace zono::sparse
