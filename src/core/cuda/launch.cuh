#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>

#include "core/cuda/backend.hpp"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"

namespace zono {

constexpr int kBlockSize = 256;

/// The dynamic shared memory that any supported GPU gives a block without being asked.
constexpr int kSharedBytes = 48 * 1024;

struct Grid {
  index_t blocks;
  dim3 threads = kBlockSize;
  std::size_t shared_bytes = 0;
};

/// One thread an item.
inline Grid grid_for(index_t items) { return {.blocks = ceil_div<index_t>(items, kBlockSize)}; }

__device__ inline index_t thread_index() { return index_t{blockIdx.x} * blockDim.x + threadIdx.x; }

/// The most dynamic shared memory that the current GPU gives a block.
inline int most_shared_bytes() {
  int device = 0;
  int bytes = kSharedBytes;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return bytes;
}

/// The first parameter of every kernel. From compute capability 9.0 on, a kernel starts as soon as
/// the blocks of the one before it have ended, and perhaps before their writes are done.
struct Predecessor {
  /// Must come before any access to global memory that an earlier kernel may use.
  __device__ void await() const {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
  }

  /// Also lets the next kernel start, once all blocks have come this far. Until that one awaits,
  /// it may use whatever this one leaves alone.
  __device__ void await_and_admit_next() const {
    await();
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
  }
};

/// Every kernel starts here: on the caller's stream, in a profiler range, and not at all if there
/// is no work.
template <class... Parameters, class... Arguments>
void launch(const CudaBackend& gpu, const char* name, void (*kernel)(Predecessor, Parameters...),
            const Grid& grid, const Arguments&... arguments) {
  if (grid.blocks == 0) {
    return;
  }
  const ProfilerRange range(name);
  if (grid.shared_bytes > kSharedBytes) {
    // Always the most, since other threads may launch the same kernel with other needs.
    cudaFuncAttributes attributes{};
    cudaFuncGetAttributes(&attributes, kernel);
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         most_shared_bytes() - static_cast<int>(attributes.sharedSizeBytes));
  }
  // More blocks than a grid can have are refused by the launch, not cut to 32 bits.
  const auto blocks = static_cast<unsigned>(std::min<index_t>(grid.blocks, 0xFFFFFFFF));
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = gpu.overlaps_kernels() ? 1 : 0;
  const cudaLaunchConfig_t config = {blocks,      grid.threads, grid.shared_bytes,
                                     gpu.queue(), &overlap,     1};
  cudaLaunchKernelEx(&config, kernel, Predecessor(), arguments...);
  CudaBackend::check_launch(name);
}

template <class Body>
__global__ __launch_bounds__(kBlockSize) void for_each_kernel(Predecessor predecessor,
                                                              index_t count,
                                                              const __grid_constant__ Body body) {
  predecessor.await();
  if (thread_index() < count) {
    body(thread_index());
  }
}

/// Calls `body(i)` for each i below `count`. Its twin for the host is in cpu_backend.hpp.
template <class Body>
void for_each(const CudaBackend& gpu, const char* name, index_t count, const Body& body,
              index_t /*cost*/ = 1) {
  launch(gpu, name, for_each_kernel<Body>, grid_for(count), count, body);
}

/// Calls `store(i, load(i))` for each i below `count`. With one number a thread, too few loads
/// would be under way to keep the memory busy.
template <class Load, class Store>
struct MoveSeveral {
  static constexpr int kCount = 4;

  index_t count;
  Load load;
  Store store;

  __device__ void operator()(index_t thread) const {
    const index_t first = (thread - threadIdx.x) * kCount + threadIdx.x;
    std::array<decltype(load(0)), kCount> loaded;
    each<kCount>([&](int k) { loaded[k] = load(lesser(first + k * kBlockSize, count - 1)); });
    each<kCount>([&](int k) {
      if (first + k * kBlockSize < count) {
        store(first + k * kBlockSize, loaded[k]);
      }
    });
  }
};

template <class Load, class Store>
void move_each(const CudaBackend& gpu, const char* name, index_t count, const Load& load,
               const Store& store) {
  using Body = MoveSeveral<Load, Store>;
  for_each(gpu, name, ceil_div<index_t>(count, Body::kCount * kBlockSize) * kBlockSize,
           Body{count, load, store});
}

}  // namespace zono
