#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "zono/types.hpp"

namespace zono {

/// The host, or one CUDA GPU.
class ZONO_API Device {
 public:
  /// The host.
  Device() = default;

  /// Reads "cpu", "cuda" (the thread's current GPU) or "cuda:N"; throws `std::invalid_argument`
  /// otherwise. Whether the GPU exists is found out by the first call that uses it.
  explicit Device(std::string_view name);

  bool is_cuda() const { return cuda_index_ >= 0; }
  int cuda_index() const { return cuda_index_; }
  std::string name() const;

  friend bool operator==(Device, Device) = default;

 private:
  int cuda_index_ = -1;
};

/// Where and how a call runs. By default it has finished its work when it returns.
struct Context {
  /// The device that computes, and on which all views of the call must lie.
  Device device{};

  /// The `cudaStream_t` on which the work is ordered; null is the default stream.
  void* stream = nullptr;

  /// Called on the calling thread about every 50 ms of a long call. Throw from it to stop the call.
  std::function<void()> interrupt{};

  /// For training loops. A backward pass returns once its work is queued on the stream, and checks
  /// no values; a forward call still waits, to refuse bad arguments. On any device, a gradient that
  /// is not finite, or a filter's overflow, flows into the result.
  bool asynchronous = false;

  /// Functions that need no wait queue their work and return, and a bad value raises nothing until
  /// `raise_deferred`. Real results that depend on it are NaN or infinite. Capturing the stream in
  /// a CUDA graph implies this; any other function then throws `DeviceError`.
  bool defer_errors = false;

  /// Serves a GPU's scratch and tapes instead of Zono's pool, in a few blocks a call. It returns
  /// memory that is aligned to 256 bytes, or throws `MemoryError`. Both the memory and the dropping
  /// of the pointer must follow the order of the stream.
  std::function<std::shared_ptr<void>(std::size_t bytes)> allocator{};

  /// Whether to ask CUDA if each view lies on the GPU, at about 0.3 µs each. Turn this off only if
  /// that is known: a wrong address ruins CUDA for the whole process.
  bool checks_addresses = true;
};

/// Waits for the GPUs that Zono has used. Throws the first of the process's deferred errors, as its
/// call would have, and forgets all.
ZONO_API void raise_deferred();

/// The host, then every GPU that this process can use.
ZONO_API std::vector<Device> devices();

/// The device's product name, such as "NVIDIA H100 80GB HBM3", or the host's vector instructions.
ZONO_API std::string describe(Device device);

/// Whether this build has the CUDA back end.
ZONO_API bool built_with_cuda();

/// The release, as "major.minor.patch".
ZONO_API std::string version();

/// Threads that a call on the host uses: at first OMP_NUM_THREADS, or else the cores this process
/// may use, up to the CPU quota of its control groups.
ZONO_API int num_threads();

/// Throws `std::invalid_argument` unless `count` is in 1..1024.
ZONO_API void set_num_threads(index_t count);

/// Gives pooled memory that nothing uses back to the system.
ZONO_API void empty_cache();

}  // namespace zono
