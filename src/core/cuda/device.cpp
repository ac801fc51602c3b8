#include "core/cuda/device.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "core/cuda/backend.hpp"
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

}  // namespace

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

void require_present(Device device) {
  if (forked_after_cuda_started()) {
    throw DeviceError(kForkAdvice);
  }
  if (device.cuda_index() < kMaxGpus && started_devices[device.cuda_index()] != nullptr) {
    return;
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

CudaDevice& CudaDevice::of(Device device) {
  std::atomic<CudaDevice*>& started = started_devices[device.cuda_index()];
  if (started == nullptr) {
    static std::mutex starting;
    const std::scoped_lock lock(starting);
    if (started == nullptr) {
      started = new CudaDevice(device.cuda_index());
    }
  }
  return *started;
}

CudaDevice::CudaDevice(int index) : index_(index), overlaps_kernels_(kernels_await_predecessors()) {
  std::size_t free = 0;
  check(cudaMemGetInfo(&free, &memory_), "starting CUDA");
  check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, index),
        "starting CUDA");
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream");

  check(cudaEventCreateWithFlags(&left_running_, cudaEventDisableTiming), "creating an event");

  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {.type = cudaMemLocationTypeDevice, .id = index};
  check(cudaMemPoolCreate(&pool_, &properties), "creating a memory pool");
  std::uint64_t kept = memory_ / 5;  // Idle blocks count towards it.
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept),
        "creating a memory pool");
  make_statuses();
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

void CudaDevice::take_back(Status status) noexcept {
  if (*status.alarm != 0) {
    cudaMemsetAsync(status.record, 0, sizeof(FailureRecord), stream_);
    drain(stream_);
    *status.alarm = 0;
  }
  const std::scoped_lock lock(mutex_);
  idle_statuses_.push_back(status);
}

Block CudaDevice::acquire(std::size_t bytes) {
  Block block;
  {
    const std::scoped_lock lock(mutex_);
    block = idle_.take(bytes);
  }
  // Asked for more than the GPU has, the driver would map all of it before giving up.
  if (block.data != nullptr || bytes > memory_) {
    return block;
  }
  const cudaError_t status = cudaMallocFromPoolAsync(&block.data, bytes, pool_, stream_);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return {};
  }
  check(status, "allocating GPU memory");
  check(drain(stream_), "allocating GPU memory");
  return {block.data, bytes};
}

void CudaDevice::release(Block block) noexcept {
  const std::scoped_lock lock(mutex_);
  idle_.keep(block, idle_limit(), [this](Block old) { dispose(old); });
}

void CudaDevice::dispose(Block block) const noexcept {
  // At exit the runtime may be gone already, and then refuses the first call.
  int callers_device = 0;
  if (cudaGetDevice(&callers_device) != cudaSuccess) {
    return;
  }
  cudaSetDevice(index_);
  cudaStreamWaitEvent(stream_, left_running_);
  cudaFreeAsync(block.data, stream_);
  drain(stream_);  // Only then does the pool shrink to its threshold.
  if (callers_device != index_) {
    cudaSetDevice(callers_device);
  }
}

void CudaDevice::leave_running(cudaStream_t stream) {
  // One event stands for all such work, so each recording follows the last.
  const std::scoped_lock lock(mutex_);
  check(cudaStreamWaitEvent(stream, left_running_), "ordering streams");
  check(cudaEventRecord(left_running_, stream), "ordering streams");
  ++calls_left_running_;
}

void CudaDevice::catch_up(cudaStream_t stream, std::uint64_t& seen) const {
  if (const std::uint64_t calls = calls_left_running_; calls != seen) {
    check(cudaStreamWaitEvent(stream, left_running_), "ordering streams");
    seen = calls;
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

void CudaDevice::trim() {
  const std::scoped_lock lock(mutex_);
  idle_.clear([this](Block block) { dispose(block); });
  check(cudaMemPoolTrimTo(pool_, 0), "trimming the memory pool");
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

void empty_gpu_pools() {
  for (CudaDevice* device : started_devices) {
    if (device != nullptr && !forked_after_cuda_started()) {
      device->trim();
    }
  }
}

}  // namespace zono
