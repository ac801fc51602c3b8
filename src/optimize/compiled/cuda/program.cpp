#include "optimize/compiled/cuda/program.hpp"

#include <algorithm>

#include "core/cuda/toolkit.hpp"
#include "core/runtime/text.hpp"
#include "optimize/compiled/cuda/nvrtc.hpp"

namespace zono::optimize {

int attribute(const CudaBackend& gpu, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, gpu.context().device.cuda_index()), "asking a GPU");
  return value;
}

index_t shared_room(const CudaBackend& gpu) {
  return attribute(gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin) - 1024;
}

void CudaProgram::Unload::operator()(cudaLibrary_t library) const {
  if (!forked_after_cuda_started()) {
    cudaLibraryUnload(library);
  }
}

CudaProgram::CudaProgram(const CudaBackend& gpu, const std::string& text, int threads,
                         index_t shared_bytes, bool has_clusters) {
  const int capability = 10 * attribute(gpu, cudaDevAttrComputeCapabilityMajor) +
                         attribute(gpu, cudaDevAttrComputeCapabilityMinor);
  code_ = cached_on_disk(concatenate(nvrtc_version(), " sm_", capability, '\n', text),
                         [&] { return compile_with_nvrtc(text, capability); });
  constexpr const char* kAction = "loading the compiled solver";
  cudaLibrary_t loaded = nullptr;
  check(cudaLibraryLoadData(&loaded, code_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        kAction);
  library_.reset(loaded);
  check(cudaLibraryGetKernel(&kernel, loaded, "zono_entry"), kAction);
  check(cudaKernelSetAttributeForDevice(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        static_cast<int>(shared_bytes),
                                        gpu.context().device.cuda_index()),
        kAction);
  if (!has_clusters) {
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident_blocks, kernel, threads,
                                                        shared_bytes),
          kAction);
  }
  resident_blocks = std::max(resident_blocks, 1) * gpu.multiprocessors();
}

}  // namespace zono::optimize
