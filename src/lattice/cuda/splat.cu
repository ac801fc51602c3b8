// One block sorts a tile's entries by candidate. Its threads then sum equal shares of that order, a
// channel each, so that global memory sees about one atomic for each candidate and channel.

#include <array>
#include <cstdint>

#include "core/cuda_launch.cuh"
#include "core/cuda_warp.cuh"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

template <Real T>
struct alignas(2 * sizeof(T)) SortedEntry {
  T weight;
  std::uint16_t place;
  std::uint16_t local;
};

template <Real T>
struct SplatJob {
  CornersView<T> corners;
  const T* weights;
  Signal<T> signal;
  index_t width;
  int band_width;  ///< Channels that shared memory holds at a time.
  double* sums;    ///< (rows, width)
};

/// A counting sort. `starts` has room for a number for each of the tile's candidates.
template <class Size, Real T>
__device__ void sort_entries(Size size, const SplatJob<T>& job, int candidates, int* starts,
                             SortedEntry<T>* sorted) {
  __shared__ int placed;
  const index_t slot = job.corners.tiling.slot(blockIdx.x, threadIdx.x);
  std::array<int, Size::kMost> locals;
  std::array<T, Size::kMost> weights;
  size.each([&](int k) {
    locals[k] = job.corners.locals[CornersView<T>::entry(size(), slot, k)];
    weights[k] = job.weights[CornersView<T>::entry(size(), slot, k)];
  });
  for (int local = threadIdx.x; local < candidates; local += blockDim.x) {
    starts[local] = 0;
  }
  if (threadIdx.x == 0) {
    placed = 0;
  }
  __syncthreads();

  std::array<int, Size::kMost> arrivals;
  size.each([&](int k) { arrivals[k] = atomicAdd(&starts[locals[k]], 1); });
  __syncthreads();
  const int lane = threadIdx.x % kWarpSize;
  for (int local = threadIdx.x; local - lane < candidates; local += blockDim.x) {
    const int start = reserve_in_warp(placed, local < candidates ? starts[local] : 0);
    if (local < candidates) {
      starts[local] = start;
    }
  }
  __syncthreads();
  size.each([&](int k) {
    sorted[starts[locals[k]] + arrivals[k]] = {weights[k], static_cast<std::uint16_t>(threadIdx.x),
                                               static_cast<std::uint16_t>(locals[k])};
  });
  __syncthreads();
}

template <class Size, Real T>
__global__ __launch_bounds__(kBlockSize) void splat_kernel(
    Size size, const __grid_constant__ SplatJob<T> job) {
  extern __shared__ double2 shared[];
  const int entries = blockDim.x * size();
  auto* sorted = reinterpret_cast<SortedEntry<T>*>(shared);
  auto* starts = reinterpret_cast<int*>(sorted + entries);
  auto* band = reinterpret_cast<T*>(starts + entries);

  const TileRange range = job.corners.ranges[blockIdx.x];
  sort_entries(size, job, range.count, starts, sorted);
  auto* vertices = reinterpret_cast<std::uint32_t*>(starts);
  for (int local = threadIdx.x; local < range.count; local += blockDim.x) {
    vertices[local] = job.corners.vertices[range.first + local];
  }

  const Tiling::Patch patch = job.corners.tiling.patch(blockIdx.x);
  const int shares = blockDim.x / job.band_width;
  const int share = threadIdx.x / job.band_width;
  const int column = threadIdx.x % job.band_width;
  const int share_size = ceil_div(entries, shares) | 1;  // Odd, to spread over the banks.
  const int begin = share * share_size;
  const int end = std::min(begin + share_size, entries);
  const index_t used = job.signal.channels + (job.signal.has_extra ? 1 : 0);

  for (index_t channel = column; channel - column < used; channel += job.band_width) {
    const bool is_active = share < shares && channel < used;
    if (is_active) {
#pragma unroll 4
      for (int place = share; place < blockDim.x; place += shares) {
        const index_t point = patch.point(place);
        band[place * job.band_width + column] = point < 0 ? 0 : job.signal.read(point, channel);
      }
    }
    __syncthreads();
    if (is_active && begin < end) {
      const auto flush = [&](int local, T sum) {
        if (const index_t vertex = vertices[local]; vertex != kAbsent) {
          atomicAdd(&job.sums[vertex * job.width + channel], double{sum});
        }
      };
      int local = sorted[begin].local;
      T sum = 0;
#pragma unroll 4
      for (int i = begin; i < end; ++i) {
        const SortedEntry<T> entry = sorted[i];
        if (entry.local != local) {
          flush(local, sum);
          local = entry.local;
          sum = 0;
        }
        sum += entry.weight * band[entry.place * job.band_width + column];
      }
      flush(local, sum);
    }
    __syncthreads();
  }
}

template <Real T>
struct RoundSums {
  const double* sums;
  FieldView<T> field;

  __device__ void operator()(index_t pair) const {
    const index_t vertex = 2 * pair / field.width;
    const auto sum = Pack<double, 2>::load(sums + 2 * pair);
    const Pack<T, 2> rounded{{static_cast<T>(sum.lanes[0]), static_cast<T>(sum.lanes[1])}};
    rounded.store(field.row(vertex) + (2 * pair - vertex * field.width));
  }
};

}  // namespace

template <Real T>
void splat(const CudaBackend& gpu, const Corners<T>& corners, const T* weights,
           const Signal<T>& signal, const FieldView<T>& field, index_t rows) {
  auto sums = zeros<double>(gpu, rows * field.width);

  const index_t tile_size = corners.tiling.tile_size();
  const index_t sort_bytes = tile_size * corners.per_point * (sizeof(SortedEntry<T>) + sizeof(int));
  const index_t column_bytes = tile_size * sizeof(T);
  const index_t most_columns =
      std::min<index_t>((kSharedBytes - 16 - sort_bytes) / column_bytes, kWarpSize);
  const index_t band_width = ceil_div(field.width, ceil_div(field.width, most_columns));
  const SplatJob<T> job{corners.view(), weights, signal, field.width, static_cast<int>(band_width),
                        sums.data()};
  const Grid grid{.blocks = corners.tiling.tiles(),
                  .threads = dim3(tile_size),
                  .shared_bytes = static_cast<std::size_t>(sort_bytes + band_width * column_bytes)};
  with_corners(corners.per_point - 1, [&]<class Size>(Size size) {
    launch(gpu, "lattice.splat", splat_kernel<Size, T>, grid, size, job);
  });
  for_each(gpu, "lattice.round_sums", sums.size() / 2, RoundSums<T>{sums.data(), field});
}

template void splat(const CudaBackend&, const Corners<float>&, const float*, const Signal<float>&,
                    const FieldView<float>&, index_t);
template void splat(const CudaBackend&, const Corners<double>&, const double*,
                    const Signal<double>&, const FieldView<double>&, index_t);

}  // namespace zono::lattice
