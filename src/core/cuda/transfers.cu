// The kernels behind `CudaBackend`. The driver's own clears and copies would not overlap with the
// kernels around them.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/cuda/device.hpp"
#include "core/cuda/launch.cuh"
#include "core/cuda/signal.hpp"
#include "core/cuda/wait.hpp"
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

/// Bytes that travel among a kernel's parameters, of which there may be 4096.
struct Parcel {
  std::array<std::byte, 3968> bytes;
  std::byte* to;

  __device__ void operator()(index_t i) const { to[i] = bytes[i]; }
};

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

void CudaBackend::upload(const void* from, void* to, std::size_t bytes) const {
  Parcel parcel;
  if (bytes > parcel.bytes.size() && !is_deferred()) {
    copy(from, to, bytes);
    return;
  }
  for (std::size_t done = 0; done < bytes; done += parcel.bytes.size()) {
    const std::size_t count = std::min(bytes - done, parcel.bytes.size());
    std::memcpy(parcel.bytes.data(), static_cast<const std::byte*>(from) + done, count);
    parcel.to = static_cast<std::byte*>(to) + done;
    for_each(*this, "upload", count, parcel);
  }
}

void queue_signal(const CudaBackend& gpu, Status status) {
  Mailbox::of(status)->is_full = 0;
  launch(gpu, "signal", post_kernel, {1, dim3(1)},
         reinterpret_cast<const std::byte*>(status.record), Mailbox::of(status));
}

void await_signal(const CudaBackend& gpu, Status status, const char* reason) {
  wait_for(gpu.queue(), reason, &Mailbox::of(status)->is_full);
}

void CudaBackend::post(const void* from, std::size_t bytes, Mailbox* mailbox) const {
  launch(*this, "post", post_kernel, {1, dim3(bytes)}, static_cast<const std::byte*>(from),
         mailbox);
}

}  // namespace zono
