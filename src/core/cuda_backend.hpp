#pragma once

#include <cstddef>
#include <string>

#include "core/backend.hpp"

// Needs no CUDA header, so that front ends are plain C++. Only builds with CUDA define these.
namespace zono {

/// Makes the context's GPU current while it lives, and then restores the caller's.
class CudaBackend : public Backend {
 public:
  /// Throws `DeviceError` if the GPU is absent or this process cannot use it.
  explicit CudaBackend(const Context& context);
  ~CudaBackend();
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  int multiprocessors() const;

  /// Throws `DeviceError` if the kernel that was launched last could not start.
  static void check_launch(const char* name);

  /// Returns when the stream has finished its work.
  void wait() const;

  // These are queued on the stream.
  void zero(void* data, std::size_t bytes) const;
  void copy(const void* from, void* to, std::size_t bytes) const;
  void* acquire(std::size_t bytes) const;

  /// Gives memory back to its pool: in the order of the stream if this thread is inside a call, and
  /// else at once, since calls finish their work before they return.
  static void release(Device device, void* data) noexcept;

  /// Throws `std::invalid_argument` unless kernels can reach `data`. An illegal address would ruin
  /// CUDA for the whole process.
  void require_reachable(const std::string& name, const void* data) const;

 private:
  int callers_device_ = 0;
  int exceptions_at_start_;
  const CudaBackend* outer_call_;
};

/// The GPUs that this process can use: none without a driver, or in a child forked after CUDA
/// began.
int count_gpus();
std::string describe_gpu(Device device);
void empty_gpu_pools();

}  // namespace zono
