#include "core/cuda/device.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "core/cuda/backend.hpp"
#include "core/cuda/toolkit.hpp"
#include "core/cuda/wait.hpp"
#include "core/runtime/process.hpp"
#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

constexpr int kMaxGpus = 64;
constexpr const char* kForkAdvice =
    "CUDA cannot be used in a process that was forked after CUDA had started; start workers with "
    "the 'spawn' method, or compute on the CPU";

std::array<std::atomic<CudaDevice*>, kMaxGpus> started_devices;
std::atomic<pid_t> process_that_started_cuda{0};

cudaError_t start_runtime(int& count) {
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) {
    process_that_started_cuda = this_process();
    count = std::min(count, kMaxGpus);
  } else {
    cudaGetLastError();
    count = 0;
  }
  return status;
}

std::size_t total_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "starting CUDA");
  return total;
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return stream;
}

template <class Body>
void for_each_started(const Body& body) {
  for (CudaDevice* device : started_devices) {
    if (device != nullptr && !forked_after_cuda_started()) {
      body(*device);
    }
  }
}

/// The runtime could only restore a GPU by starting it, so two functions of the driver do that.
template <class Parameter>
auto* driver_function(const char* name) {
  constexpr unsigned kVersion = 12000;
  void* address = nullptr;
  cudaGetDriverEntryPointByVersion(name, &address, kVersion, cudaEnableDefault);
  return reinterpret_cast<int (*)(Parameter)>(address);
}

void* context_of_thread() {
  static auto* const get_current = driver_function<void**>("cuCtxGetCurrent");
  void* context = nullptr;
  if (get_current != nullptr) {
    get_current(&context);
  }
  return context;
}

}  // namespace

UsingGpu::UsingGpu(int index) noexcept {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  int callers_gpu = 0;
  if (status_ = cudaGetDevice(&callers_gpu); status_ != cudaSuccess) {
    return;
  }
  if (callers_gpu != index) {
    callers_context_ = context_of_thread();
  }
  if (status_ = cudaSetDevice(index); status_ == cudaSuccess) {
    cudaThreadExchangeStreamCaptureMode(&mode);
    capture_mode_ = mode;
  }
}

UsingGpu::~UsingGpu() {
  if (status_ != cudaSuccess) {
    return;
  }
  auto mode = static_cast<cudaStreamCaptureMode>(capture_mode_);
  cudaThreadExchangeStreamCaptureMode(&mode);
  static auto* const set_current = driver_function<void*>("cuCtxSetCurrent");
  if (callers_context_ && set_current != nullptr) {
    set_current(*callers_context_);
  }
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

bool forked_after_cuda_started() {
  const pid_t starter = process_that_started_cuda;
  return starter != 0 && starter != this_process();
}

int require_present(Device device) {
  if (forked_after_cuda_started()) {
    throw DeviceError(kForkAdvice);
  }
  if (device.cuda_index() < kMaxGpus && started_devices[device.cuda_index()] != nullptr) {
    return device.cuda_index();
  }
  int count = 0;
  const cudaError_t status = start_runtime(count);
  if (status == cudaErrorInitializationError) {
    throw DeviceError(kForkAdvice);  // Another library had started CUDA in the parent.
  }
  if (device.cuda_index() >= count) {
    require_recent_driver();
    const std::string reason = status == cudaSuccess
                                   ? concatenate("this process sees ", count, " GPU(s)")
                                   : cudaGetErrorString(status);
    throw DeviceError(concatenate(device.name(), " is not available: ", reason));
  }
  return device.cuda_index();
}

CudaDevice& CudaDevice::of(Device device) {
  std::atomic<CudaDevice*>& started = started_devices[device.cuda_index()];
  if (started == nullptr) {
    static std::mutex starting;
    const std::scoped_lock lock(starting);
    if (started == nullptr) {
      require_recent_gpu(device.cuda_index());
      started = new CudaDevice(device.cuda_index());
    }
  }
  return *started;
}

CudaDevice::CudaDevice(int index)
    : index_(index),
      memory_(total_memory()),
      overlaps_kernels_(kernels_await_predecessors()),
      stream_(new_stream()),
      pool_(index, memory_, stream_) {
  check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, index),
        "starting CUDA");
  make_statuses();
  deferred_ = lend_status();
}

void CudaDevice::make_statuses() {
  constexpr int kCount = 256;
  void* records = nullptr;
  void* mailboxes = nullptr;
  check(cudaMalloc(&records, kCount * sizeof(FailureRecord)), "starting CUDA");
  check(cudaMemsetAsync(records, 0, kCount * sizeof(FailureRecord), stream_), "starting CUDA");
  check(drain(stream_), "starting CUDA");
  check(cudaHostAlloc(&mailboxes, kCount * sizeof(Mailbox), cudaHostAllocMapped), "starting CUDA");
  for (int i = 0; i < kCount; ++i) {
    idle_statuses_.push_back(
        {static_cast<FailureRecord*>(records) + i, &static_cast<Mailbox*>(mailboxes)[i].alarm});
    *idle_statuses_.back().alarm = 0;
  }
}

Status CudaDevice::lend_status() {
  const std::scoped_lock lock(mutex_);
  if (idle_statuses_.empty()) {
    return {};
  }
  const Status status = idle_statuses_.back();
  idle_statuses_.pop_back();
  return status;
}

void CudaDevice::reset(Status status) const noexcept {
  if (*status.alarm != 0) {
    cudaMemsetAsync(status.record, 0, sizeof(FailureRecord), stream_);
    drain(stream_);
    *status.alarm = 0;
  }
}

void CudaDevice::take_back(Status status) noexcept {
  reset(status);
  const std::scoped_lock lock(mutex_);
  idle_statuses_.push_back(status);
}

void CudaDevice::take_deferred(std::map<std::uint32_t, Failure>& failures) {
  const UsingGpu current(index_);
  wait_for_gpu();
  const std::scoped_lock lock(mutex_);
  if (*deferred_.alarm == 0) {
    return;
  }
  FailureRecord record{};
  check(cudaMemcpyAsync(&record, deferred_.record, sizeof(record), cudaMemcpyDeviceToHost, stream_),
        "reading an error");
  check(drain(stream_), "reading an error");
  reset(deferred_);
  if (const std::optional<Failure> failure = record.first()) {
    failures[record.owner] = *failure;
  }
}

const void* CudaDevice::constant(const void* table, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const void*& known = constants_[table];
  if (known == nullptr) {
    // Not from the pool, where it would keep a large piece from being trimmed.
    void* copy = nullptr;
    check(cudaMalloc(&copy, bytes), "allocating GPU memory");
    check(cudaMemcpyAsync(copy, table, bytes, cudaMemcpyHostToDevice, stream_), "copying a table");
    check(drain(stream_), "copying a table");
    known = copy;
  }
  return known;
}

int count_gpus() {
  int count = 0;
  if (!forked_after_cuda_started()) {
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

int current_gpu() {
  int index = 0;
  if (count_gpus() > 0 && context_of_thread() != nullptr) {
    cudaGetDevice(&index);
  }
  return index;
}

void empty_gpu_pools() {
  for_each_started([](CudaDevice& device) { device.pool().trim(); });
}

bool has_failed_on_gpu(std::uint32_t token) {
  bool has_failed = false;
  for_each_started([&](const CudaDevice& device) {
    has_failed |= std::atomic_ref(*device.deferred_status().alarm) == token;
  });
  return has_failed;
}

std::map<std::uint32_t, Failure> take_gpu_failures() {
  std::map<std::uint32_t, Failure> failures;
  for_each_started([&](CudaDevice& device) { device.take_deferred(failures); });
  return failures;
}

}  // namespace zono
