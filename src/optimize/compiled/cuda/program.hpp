#pragma once

#include <memory>
#include <string>
#include <type_traits>

#include "core/cuda/backend.hpp"
#include "core/cuda/device.hpp"
#include "optimize/compiled/cache.hpp"

namespace zono::optimize {

/// About 50 ms.
constexpr int kCyclesPerLaunch = 80'000'000;

int attribute(const CudaBackend& gpu, cudaDeviceAttr which);

/// The bytes of shared memory that a block may ask for.
index_t shared_room(const CudaBackend& gpu);

/// The kernel zono_entry of a text, from NVRTC or from the cache on disk.
struct CudaProgram : Program {
  cudaKernel_t kernel = nullptr;

  /// On the whole GPU. For clusters, one on each multiprocessor.
  int resident_blocks = 0;

  CudaProgram(const CudaBackend& gpu, const std::string& text, int threads, index_t shared_bytes,
              bool has_clusters = false);

 private:
  struct Unload {
    void operator()(cudaLibrary_t library) const;
  };

  /// The driver may read it as late as the first launch.
  std::string code_;

  std::unique_ptr<std::remove_pointer_t<cudaLibrary_t>, Unload> library_;
};

}  // namespace zono::optimize
