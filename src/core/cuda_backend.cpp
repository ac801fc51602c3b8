#include "core/cuda_backend.hpp"

#include <cuda_runtime_api.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <stdexcept>

#include "core/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

constexpr int kMaxGpus = 64;
constexpr const char* kForkAdvice =
    "CUDA cannot be used in a process that was forked after CUDA had started; start workers with "
    "the 'spawn' method, or compute on the CPU";

/// What the process keeps for each GPU that it has used.
struct Gpu {
  std::once_flag started;
  std::atomic<cudaMemPool_t> pool{nullptr};
  std::uint64_t idle_limit = 0;
  cudaStream_t release_stream = nullptr;
  int multiprocessors = 0;
};

std::array<Gpu, kMaxGpus> gpus;
std::atomic<pid_t> process_that_started_cuda{0};
thread_local const CudaBackend* call_in_progress = nullptr;

bool forked_after_start() {
  const pid_t starter = process_that_started_cuda;
  return starter != 0 && starter != getpid();
}

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) {
    return;
  }
  cudaGetLastError();
  const std::string message = concatenate(action, " failed: ", cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) {
    throw MemoryError(message);
  }
  throw DeviceError(message);
}

cudaError_t start_runtime(int& count) {
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) {
    process_that_started_cuda = getpid();
    count = std::min(count, kMaxGpus);
  } else {
    cudaGetLastError();
    count = 0;
  }
  return status;
}

void require_present(Device device) {
  if (forked_after_start()) {
    throw DeviceError(kForkAdvice);
  }
  int count = 0;
  const cudaError_t status = start_runtime(count);
  if (status == cudaErrorInitializationError) {
    throw DeviceError(kForkAdvice);  // Another library had started CUDA in the parent.
  }
  if (device.cuda_index() >= count) {
    const std::string reason = status == cudaSuccess
                                   ? concatenate("this process sees ", count, " GPU(s)")
                                   : cudaGetErrorString(status);
    throw DeviceError(concatenate(device.name(), " is not available: ", reason));
  }
}

/// The pool is our own because the device's default one belongs to the whole process.
void start(Gpu& gpu, int index) {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "starting CUDA");
  gpu.idle_limit = total / 4;
  check(cudaDeviceGetAttribute(&gpu.multiprocessors, cudaDevAttrMultiProcessorCount, index),
        "starting CUDA");
  check(cudaStreamCreateWithFlags(&gpu.release_stream, cudaStreamNonBlocking), "creating a stream");

  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {.type = cudaMemLocationTypeDevice, .id = index};
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &gpu.idle_limit),
        "creating a memory pool");
  gpu.pool = pool;
}

cudaStream_t stream_of(const Backend& backend) {
  return static_cast<cudaStream_t>(backend.context().stream);
}

Gpu& gpu_of(Device device) { return gpus[device.cuda_index()]; }

}  // namespace

CudaBackend::CudaBackend(const Context& context)
    : Backend(context),
      exceptions_at_start_(std::uncaught_exceptions()),
      outer_call_(call_in_progress) {
  const int index = context.device.cuda_index();
  if (outer_call_ != nullptr && outer_call_->context().device == context.device) {
    callers_device_ = index;
  } else {
    require_present(context.device);
    check(cudaGetDevice(&callers_device_), "starting CUDA");
    check(cudaSetDevice(index), "starting CUDA");
    std::call_once(gpus[index].started, start, gpus[index], index);
  }
  call_in_progress = this;
}

CudaBackend::~CudaBackend() {
  if (std::uncaught_exceptions() > exceptions_at_start_) {
    // The caller may free its arrays as soon as it has the error.
    cudaStreamSynchronize(stream_of(*this));
    cudaGetLastError();
  }
  call_in_progress = outer_call_;
  if (callers_device_ != context().device.cuda_index()) {
    cudaSetDevice(callers_device_);
  }
}

int CudaBackend::multiprocessors() const { return gpu_of(context().device).multiprocessors; }

void CudaBackend::check_launch(const char* name) { check(cudaGetLastError(), name); }

void CudaBackend::wait() const { check(cudaStreamSynchronize(stream_of(*this)), "a CUDA kernel"); }

void CudaBackend::zero(void* data, std::size_t bytes) const {
  if (bytes > 0) {
    check(cudaMemsetAsync(data, 0, bytes, stream_of(*this)), "clearing GPU memory");
  }
}

void CudaBackend::copy(const void* from, void* to, std::size_t bytes) const {
  if (bytes > 0) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(*this)), "a CUDA copy");
  }
}

void* CudaBackend::acquire(std::size_t bytes) const {
  const Gpu& gpu = gpu_of(context().device);
  void* data = nullptr;
  const auto attempt = [&] {
    const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, gpu.pool, stream_of(*this));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return false;
    }
    check(status, "allocating GPU memory");
    return true;
  };
  // The driver maps all that the device has before it gives up on more than that.
  const bool conceivable = bytes <= 4 * gpu.idle_limit;
  if (conceivable && attempt()) {
    return data;
  }
  wait();
  check(cudaMemPoolTrimTo(gpu.pool, 0), "trimming the memory pool");
  if (conceivable && attempt()) {
    return data;
  }
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "allocating GPU memory");
  throw MemoryError(concatenate("this needs another ", format_bytes(static_cast<double>(bytes)),
                                " on ", context().device.name(), ", which has ",
                                format_bytes(static_cast<double>(free)), " free"));
}

void CudaBackend::release(Device device, void* data) noexcept {
  if (call_in_progress != nullptr && call_in_progress->context().device == device) {
    cudaFreeAsync(data, stream_of(*call_in_progress));
    return;
  }
  // At exit the runtime may be gone already, and then refuses the first call.
  int callers_device = 0;
  if (forked_after_start() || cudaGetDevice(&callers_device) != cudaSuccess) {
    return;
  }
  const Gpu& gpu = gpu_of(device);
  cudaSetDevice(device.cuda_index());
  cudaFreeAsync(data, gpu.release_stream);
  // Only now may other streams take the memory, or the pool shrink to its limit.
  cudaStreamSynchronize(gpu.release_stream);
  cudaSetDevice(callers_device);
}

void CudaBackend::require_reachable(const std::string& name, const void* data) const {
  cudaPointerAttributes pointer{};
  check(cudaPointerGetAttributes(&pointer, data), "looking up a pointer");
  const bool elsewhere =
      pointer.type == cudaMemoryTypeDevice && pointer.device != context().device.cuda_index();
  if (pointer.type == cudaMemoryTypeUnregistered || elsewhere) {
    throw std::invalid_argument(concatenate(name, " does not lie on ", context().device.name()));
  }
}

int count_gpus() {
  int count = 0;
  if (!forked_after_start()) {
    start_runtime(count);
  }
  return count;
}

std::string describe_gpu(Device device) {
  require_present(device);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device.cuda_index()), "describing a GPU");
  return concatenate(properties.name, ", ",
                     format_bytes(static_cast<double>(properties.totalGlobalMem)),
                     ", compute capability ", properties.major, ".", properties.minor);
}

void empty_gpu_pools() {
  if (forked_after_start()) {
    return;
  }
  for (const Gpu& gpu : gpus) {
    if (gpu.pool != nullptr) {
      check(cudaStreamSynchronize(gpu.release_stream), "trimming the memory pool");
      check(cudaMemPoolTrimTo(gpu.pool, 0), "trimming the memory pool");
    }
  }
}

}  // namespace zono
