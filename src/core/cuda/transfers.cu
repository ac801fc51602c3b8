// The kernels behind `CudaBackend`. The driver's own clears and copies would not overlap with the
// kernels around them.

#include <cstddef>
#include <cstdint>

#include "core/cuda/device.hpp"
#include "core/cuda/launch.cuh"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"

namespace zono {
namespace {

/// A thread takes an aligned piece, of which only the first and last may be cut.
struct ClearPiece {
  std::uintptr_t begin;
  std::uintptr_t end;

  index_t count() const { return ceil_div(end, sizeof(uint4)) - begin / sizeof(uint4); }

  __device__ void operator()(index_t piece) const {
    const std::uintptr_t first = (begin / sizeof(uint4) + piece) * sizeof(uint4);
    const std::uintptr_t after = first + sizeof(uint4);
    if (first >= begin && after <= end) {
      *reinterpret_cast<uint4*>(first) = {};
      return;
    }
    for (std::uintptr_t at = greater(first, begin); at < lesser(after, end); ++at) {
      *reinterpret_cast<char*>(at) = 0;
    }
  }
};

__global__ void post_kernel(Predecessor predecessor, const std::byte* from, Mailbox* mailbox) {
  predecessor.await();
  mailbox->bytes[threadIdx.x] = from[threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence_system();
    *static_cast<volatile std::uint32_t*>(&mailbox->is_full) = 1;
  }
}

}  // namespace

bool kernels_await_predecessors() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, post_kernel), "loading the kernels");
  return attributes.ptxVersion >= 90;
}

void CudaBackend::zero(void* data, std::size_t bytes) const {
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  const ClearPiece clear{begin, begin + bytes};
  for_each(*this, "clear", bytes == 0 ? 0 : clear.count(), clear);
}

void CudaBackend::post(const void* from, std::size_t bytes, Mailbox* mailbox) const {
  launch(*this, "post", post_kernel, {1, dim3(bytes)}, static_cast<const std::byte*>(from),
         mailbox);
}

}  // namespace zono
