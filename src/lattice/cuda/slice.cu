// A warp slices a group of points, and writes their results as one contiguous stretch.

#include <array>
#include <cstdint>

#include "lattice/cuda/tile.cuh"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

template <Real T>
struct SliceJob {
  CornersView<T> corners;
  FieldView<const T> field;
  Readout<T> readout;
};

template <Real T>
struct alignas(2 * sizeof(T)) Corner {
  T weight;
  std::uint32_t vertex;
};

template <class Size, Real T>
__device__ std::array<Corner<T>, Size::kMost> load_corners(Size size, const CornersView<T>& view) {
  const std::uint32_t* vertices = view.vertices_of_tile(blockIdx.x);
  const index_t entry = first_entry(size);
  std::array<Corner<T>, Size::kMost> corners;
  size.each([&](int k) {
    corners[k] = {__ldcs(view.weights + entry + k * kGroup),
                  vertices[__ldcs(view.locals + entry + k * kGroup)]};
  });
  return corners;
}

/// For rows of one pack: a lane sums its own point.
template <class Size, int kPackSize, Real T>
__global__ __launch_bounds__(kTileSize<Size>) void slice_narrow_kernel(Predecessor predecessor,
                                                                       Size size,
                                                                       const SliceJob<T> job) {
  predecessor.await();
  __shared__ T results[kTileSize<Size> * kPackSize];
  const auto corners = load_corners(size, job.corners);
  Pack<T, kPackSize> sum{};
  size.each([&](int k) {
    sum.add(corners[k].weight, Pack<T, kPackSize>::load(job.field.row(corners[k].vertex)));
  });

  const auto channels = static_cast<int>(job.readout.channels);
  T extra = 0;
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    extra = i == channels ? sum.lanes[i] : extra;
  }
  const T factor = job.readout.factor(extra);
  const int group = threadIdx.x - lane_index();
  T* own = results + group * kPackSize;
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    if (i < channels) {
      own[lane_index() * channels + i] = factor * sum.lanes[i];
    }
  }
  __syncwarp();
  const Patch patch = job.corners.tiling.patch(blockIdx.x);
  const index_t first = patch.point(group) * channels;
  const int count = patch.group_size(group) * channels;
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    if (const int at = i * kWarpSize + lane_index(); at < count) {
      job.readout.write(first + at, own[at]);
    }
  }
}

/// For wider rows: lanes run over the channels of the group's points.
template <class Size, Real T>
__global__ __launch_bounds__(kTileSize<Size>) void slice_wide_kernel(Predecessor predecessor,
                                                                     Size size,
                                                                     const SliceJob<T> job) {
  predecessor.await();
  __shared__ Corner<T> corners[Size::kMost][kTileSize<Size>];
  __shared__ T factors[kTileSize<Size>];
  const auto channels = static_cast<int>(job.readout.channels);
  const auto own = load_corners(size, job.corners);
  T extra = 0;
  size.each([&](int k) {
    corners[k][threadIdx.x] = own[k];
    extra += job.readout.normalize
                 ? own[k].weight * *job.field.from_column(channels).row(own[k].vertex)
                 : 0;
  });
  factors[threadIdx.x] = job.readout.factor(extra);
  __syncwarp();

  const int group = threadIdx.x - lane_index();
  const Patch patch = job.corners.tiling.patch(blockIdx.x);
  const int end = group + patch.group_size(group);
  int place = group + lane_index() / channels;
  int channel = lane_index() % channels;
#pragma unroll 2
  for (index_t at = patch.point(group) * channels + lane_index(); place < end; at += kWarpSize) {
    T sum = 0;
    size.each([&](int k) {
      const Corner<T> corner = corners[k][place];
      sum = multiply_add(corner.weight, *job.field.from_column(channel).row(corner.vertex), sum);
    });
    job.readout.write(at, factors[place] * sum);
    channel += kWarpSize % channels;
    place += kWarpSize / channels + (channel >= channels ? 1 : 0);
    channel -= channel >= channels ? channels : 0;
  }
}

}  // namespace

template <Real T>
void slice(const CudaBackend& gpu, const Corners<T>& corners, const FieldView<const T>& field,
           const Readout<T>& readout) {
  const SliceJob<T> job{corners.view(), field, readout};
  with_corners(corners.per_point - 1, [&]<class Size>(Size size) {
    auto* kernel = field.width == 2   ? slice_narrow_kernel<Size, 2, T>
                   : field.width == 4 ? slice_narrow_kernel<Size, 4, T>
                                      : slice_wide_kernel<Size, T>;
    launch(gpu, "lattice.slice", kernel, {corners.tiling.tiles(), kTileSize<Size>}, size, job);
  });
}

template void slice(const CudaBackend&, const Corners<float>&, const FieldView<const float>&,
                    const Readout<float>&);
template void slice(const CudaBackend&, const Corners<double>&, const FieldView<const double>&,
                    const Readout<double>&);

}  // namespace zono::lattice
