#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace zono {

/// Makes the host wait for a caller's stream. It counts the wait, and names `reason` to a profiler.
/// Throws `DeviceError` if a kernel has failed, or if the stream is being captured in a graph.
///
/// If the last kernel ends by setting a `signal` in the host's memory, the wait ends with that.
void wait_for(cudaStream_t stream, const char* reason, std::uint32_t* signal = nullptr);

/// The same for all streams of the current GPU.
void wait_for_gpu();

bool is_being_captured(cudaStream_t stream);

/// For the pool's own stream, and for cleaning up after an error.
cudaError_t drain(cudaStream_t stream) noexcept;
cudaError_t drain(cudaEvent_t event) noexcept;

}  // namespace zono
