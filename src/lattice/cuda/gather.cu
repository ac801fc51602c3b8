// Blur and slice, which both gather rows of a field. Threads run along x over the packs of a row.

#include <array>
#include <cstdint>

#include "core/cuda_launch.cuh"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

Grid grid_for_rows(index_t rows, index_t packs) {
  const auto across = static_cast<unsigned>(std::min<index_t>(packs, kBlockSize));
  const unsigned down = kBlockSize / across;
  return {.blocks = ceil_div<index_t>(rows, down), .threads = dim3(across, down)};
}

__device__ index_t row_index() { return index_t{blockIdx.x} * blockDim.y + threadIdx.y; }

template <int kPackSize, Real T>
__global__ __launch_bounds__(kBlockSize) void blur_kernel(
    const __grid_constant__ BlurPass<T> pass) {
  using Values = Pack<T, kPackSize>;
  const index_t vertex = row_index();
  if (vertex >= pass.rows) {
    return;
  }
  const T* ahead = pass.from.row(pass.ahead[vertex]);
  const T* behind = pass.from.row(pass.behind[vertex]);
  for (index_t at = threadIdx.x * kPackSize; at < pass.from.stride; at += blockDim.x * kPackSize) {
    Values sum = Values::load(pass.from.row(vertex) + at);
    sum.add(0.5, Values::load(ahead + at));
    sum.add(0.5, Values::load(behind + at));
    if (at >= pass.from.width) {
      const index_t plane = at / pass.from.width;
      const index_t channel = at - plane * pass.from.width;
      sum.add(pass.drift[plane], Values::load(ahead + channel));
      sum.add(-pass.drift[plane], Values::load(behind + channel));
    }
    sum.store(pass.to.row(vertex) + at);
  }
}

template <class Size, int kPackSize, Real T>
__global__ __launch_bounds__(kBlockSize) void slice_kernel(Size size, const CornersView<T> corners,
                                                           index_t slots,
                                                           const FieldView<const T> field,
                                                           const Readout<T> readout) {
  using Values = Pack<T, kPackSize>;
  const index_t slot = row_index();
  const index_t point = slot < slots ? corners.tiling.point(slot) : -1;
  if (point < 0) {
    return;
  }
  const std::uint32_t* tile_vertices = corners.vertices_of_tile(corners.tiling.tile_of(slot));
  std::array<std::uint32_t, Size::kMost> vertices;
  std::array<T, Size::kMost> weights;
  size.each([&](int k) {
    const index_t entry = CornersView<T>::entry(size(), slot, k);
    vertices[k] = tile_vertices[corners.locals[entry]];
    weights[k] = corners.weights[entry];
  });

  const bool is_one_pack = field.width == kPackSize;
  T extra = 0;
  if (readout.normalize && !is_one_pack) {
    size.each([&](int k) { extra += weights[k] * field.row(vertices[k])[readout.channels]; });
  }
  for (index_t first = threadIdx.x * kPackSize; first < readout.channels;
       first += blockDim.x * kPackSize) {
    Values sum{};
    size.each([&](int k) { sum.add(weights[k], Values::load(field.row(vertices[k]) + first)); });
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      extra = is_one_pack && i == readout.channels ? sum.lanes[i] : extra;
    }
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (first + i < readout.channels) {
        readout.write(point, first + i, sum.lanes[i], extra);
      }
    }
  }
}

}  // namespace

template <Real T>
void blur(const CudaBackend& gpu, const BlurPass<T>& pass) {
  with_pack_size(pass.from.width, [&]<int kPackSize>() {
    const Grid grid = grid_for_rows(pass.rows, pass.from.stride / kPackSize);
    launch(gpu, "lattice.blur", blur_kernel<kPackSize, T>, grid, pass);
  });
}

template <Real T>
void slice(const CudaBackend& gpu, const Corners<T>& corners, const FieldView<const T>& field,
           const Readout<T>& readout) {
  const index_t slots = corners.tiling.slots();
  with_corners(corners.per_point - 1, [&]<class Size>(Size size) {
    with_pack_size(field.width, [&]<int kPackSize>() {
      const Grid grid = grid_for_rows(slots, field.width / kPackSize);
      launch(gpu, "lattice.slice", slice_kernel<Size, kPackSize, T>, grid, size, corners.view(),
             slots, field, readout);
    });
  });
}

#define ZONO_INSTANTIATE(T)                                                             \
  template void blur(const CudaBackend&, const BlurPass<T>&);                           \
  template void slice(const CudaBackend&, const Corners<T>&, const FieldView<const T>&, \
                      const Readout<T>&)
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::lattice
