#include <cstdint>

#include "core/cuda/launch.cuh"
#include "core/math/integers.hpp"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

/// Threads run along x over the packs of a row, and along y over rows.
template <int kPackSize, Real T>
__global__ __launch_bounds__(kBlockSize) void blur_kernel(
    Predecessor predecessor, const __grid_constant__ BlurPass<T> pass) {
  predecessor.await();
  using Values = Pack<T, kPackSize>;
  const index_t block = pass.starts_at_end ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const index_t vertex = block * blockDim.y + threadIdx.y;
  if (vertex >= pass.rows) {
    return;
  }
  // The links are read once, and should not push the field out of the cache.
  const T* ahead = pass.from.row(__ldcs(pass.ahead + vertex));
  const T* behind = pass.from.row(__ldcs(pass.behind + vertex));
  for (int at = threadIdx.x * kPackSize; at < pass.from.stride; at += blockDim.x * kPackSize) {
    Values sum = Values::load(pass.from.row(vertex) + at);
    sum.add(0.5, Values::load(ahead + at));
    sum.add(0.5, Values::load(behind + at));
    if (at >= pass.from.width) {
      const int plane = at / pass.from.width;
      const int channel = at - plane * pass.from.width;
      sum.add(pass.drift[plane], Values::load(ahead + channel));
      sum.add(-pass.drift[plane], Values::load(behind + channel));
    }
    sum.store(pass.to.row(vertex) + at);
  }
}

}  // namespace

template <Real T>
void blur(const CudaBackend& gpu, const BlurPass<T>& pass) {
  with_pack_size(pass.from.width, [&]<int kPackSize>() {
    const auto across =
        static_cast<unsigned>(std::min<index_t>(pass.from.stride / kPackSize, kBlockSize));
    const unsigned down = kBlockSize / across;
    const Grid grid{.blocks = ceil_div<index_t>(pass.rows, down), .threads = dim3(across, down)};
    launch(gpu, "lattice.blur", blur_kernel<kPackSize, T>, grid, pass);
  });
}

template void blur(const CudaBackend&, const BlurPass<float>&);
template void blur(const CudaBackend&, const BlurPass<double>&);

}  // namespace zono::lattice
