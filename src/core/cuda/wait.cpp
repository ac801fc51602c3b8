#include "core/cuda/wait.hpp"

#include <atomic>
#include <chrono>

#include "core/cuda/backend.hpp"
#include "core/cuda/device.hpp"
#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

/// Watching memory notices the end sooner than the driver does, but not a kernel that fails.
bool is_set_soon(std::atomic_ref<std::uint32_t> signal) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  while (signal.load(std::memory_order_acquire) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool is_being_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(stream, &capture), "looking at the stream");
  return capture != cudaStreamCaptureStatusNone;
}

void wait_for(cudaStream_t stream, const char* reason, std::uint32_t* signal) {
  if (is_being_captured(stream)) {
    throw DeviceError(concatenate("a CUDA graph is being captured, but this call must ", reason));
  }
  ++waits_of_this_thread();
  const ProfilerRange range(reason);
  if (signal == nullptr || !is_set_soon(std::atomic_ref(*signal))) {
    check(drain(stream), "a CUDA kernel");
  }
}

void wait_for_gpu() {
  ++waits_of_this_thread();
  const ProfilerRange range("raise deferred errors");
  check(cudaDeviceSynchronize(), "a CUDA kernel");
}

cudaError_t drain(cudaEvent_t event) noexcept { return cudaEventSynchronize(event); }

cudaError_t drain(cudaStream_t stream) noexcept { return cudaStreamSynchronize(stream); }

}  // namespace zono
