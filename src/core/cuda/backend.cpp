#include "core/cuda/backend.hpp"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <stdexcept>

#include "core/cuda/device.hpp"
#include "core/cuda/wait.hpp"
#include "core/math/integers.hpp"
#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

thread_local const CudaBackend* call_in_progress = nullptr;

cudaStream_t stream_of(const Backend& backend) {
  return static_cast<cudaStream_t>(backend.context().stream);
}

}  // namespace

ProfilerRange::ProfilerRange(const char* name) { nvtxRangePushA(name); }

ProfilerRange::~ProfilerRange() { nvtxRangePop(); }

CudaBackend::CudaBackend(const Context& context, const Function& function)
    : Backend(context, function),
      current_(require_present(context.device)),
      exceptions_at_start_(std::uncaught_exceptions()),
      outer_call_(call_in_progress) {
  check(static_cast<cudaError_t>(current_.status()), "starting CUDA");
  device_ = &CudaDevice::of(context.device);
  is_captured_ = is_being_captured(stream_of(*this));
  if (is_captured_ && function.needs != Needs::kNoWait) {
    throw DeviceError(concatenate(function.name,
                                  " must wait for the GPU, so it cannot run during "
                                  "the capture of a CUDA graph"));
  }
  if (is_captured_) {
    defer();
  }
  call_in_progress = this;
}

CudaBackend::~CudaBackend() {
  if (std::uncaught_exceptions() > exceptions_at_start_ && !is_captured_) {
    // The caller may free its arrays as soon as it has the error.
    drain(stream_of(*this));
    cudaGetLastError();
  }
  for (const Status& status : borrowed_) {
    device_->take_back(status);
  }
  release_freed();
  call_in_progress = outer_call_;
}

void CudaBackend::finish() const {
  if (is_captured_) {
    return;
  }
  if (!is_deferred() && (!context().asynchronous || function().needs == Needs::kLastingMemory)) {
    wait("finish before it returns");
  }
  // Who brings an allocator has no arrays in our pool, and need not pay for an event.
  if (!is_idle_ && (object_ != nullptr || !takes_loans())) {
    device_->pool().leave_running(stream_of(*this), freed_, object_);
  } else if (is_idle_) {
    device_->pool().collect();
  }
}

void CudaBackend::await_users(const void* object) const {
  device_->pool().await_users(queue(), object);
}

Status CudaBackend::deferred_status(std::uint32_t token) const {
  Status status = device_->deferred_status();
  status.token = token;
  return status;
}

void CudaBackend::tie_to_graph(std::shared_ptr<void> held) const {
  constexpr const char* kAction = "capturing a call";
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream_of(*this), &status, nullptr, &graph), kAction);
  cudaUserObject_t object = nullptr;
  const auto release = [](void* owned) { delete static_cast<std::shared_ptr<void>*>(owned); };
  check(cudaUserObjectCreate(&object, new std::shared_ptr<void>(std::move(held)), release, 1,
                             cudaUserObjectNoDestructorSync),
        kAction);
  check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove), kAction);
}

int CudaBackend::multiprocessors() const { return device_->multiprocessors(); }

void CudaBackend::require_capacity(double bytes) const {
  if (const auto memory = static_cast<double>(device_->memory()); bytes > memory) {
    throw MemoryError(concatenate("this needs ", format_bytes(bytes), " on ",
                                  context().device.name(), ", which has ", format_bytes(memory)));
  }
}

double CudaBackend::capacity(double wanted) const {
  return std::min(wanted, static_cast<double>(device_->memory()));
}

Status CudaBackend::borrow_status() const {
  const Status status = device_->lend_status();
  if (status.record != nullptr) {
    borrowed_.push_back(status);
  }
  return status;
}

void CudaBackend::check_launch(const char* name) { check(cudaGetLastError(), name); }

cudaStream_t CudaBackend::queue() const {
  is_idle_ = false;
  return stream_of(*this);
}

bool CudaBackend::overlaps_kernels() const { return device_->overlaps_kernels(); }

void CudaBackend::wait(const char* reason) const {
  if (!is_idle_) {
    wait_for(stream_of(*this), reason);
    is_idle_ = true;
  }
}

void CudaBackend::read(const void* from, void* to, std::size_t bytes) const {
  const Status status = bytes <= sizeof(Mailbox::bytes) ? device_->lend_status() : Status();
  if (status.alarm == nullptr) {
    copy(from, to, bytes);
    wait("read a number");
    return;
  }
  borrowed_.push_back(status);  // In case of an error.
  Mailbox* const mailbox = Mailbox::of(status);
  std::atomic_ref(mailbox->is_full).store(0, std::memory_order_relaxed);
  post(from, bytes, mailbox);
  wait_for(stream_of(*this), "read a number", &mailbox->is_full);
  is_idle_ = true;  // So asking for the checks next costs no second wait.
  std::memcpy(to, mailbox->bytes.data(), bytes);
  borrowed_.pop_back();
  device_->take_back(status);
}

void CudaBackend::copy(const void* from, void* to, std::size_t bytes) const {
  if (bytes > 0) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue()), "a CUDA copy");
  }
}

const void* CudaBackend::constant(const void* table, std::size_t bytes) const {
  return device_->constant(table, bytes);
}

Block CudaBackend::acquire(const Context& context, std::size_t bytes) {
  if (call_in_progress != nullptr && &call_in_progress->context() == &context) {
    return call_in_progress->acquire(bytes);
  }
  return CudaBackend(context, {"allocating an Array"}).acquire(bytes);
}

void CudaBackend::set_all_bits(const Context& context, const Block& block) {
  const auto fill = [&](const CudaBackend& gpu) {
    check(cudaMemsetAsync(block.data, 0xFF, block.bytes, gpu.queue()), "filling GPU memory");
  };
  if (call_in_progress != nullptr && &call_in_progress->context() == &context) {
    fill(*call_in_progress);
  } else {
    fill(CudaBackend(context));
  }
}

Block CudaBackend::acquire(std::size_t bytes) const {
  Block block = freed_.take(bytes);
  if (block.data != nullptr) {
    return block;
  }
  return takes_loans() ? on_loan(bytes) : from_pool(bytes);
}

bool CudaBackend::takes_loans() const {
  return is_captured_ || (context().allocator && function().needs != Needs::kLastingMemory);
}

Block CudaBackend::from_pool(std::size_t bytes) const {
  DevicePool& pool = device_->pool();
  // Lasting memory may later serve any stream, so no earlier work may still be using it.
  Block block = function().needs == Needs::kLastingMemory
                    ? Block()
                    : pool.take_in_order(stream_of(*this), bytes);
  if (block.data == nullptr) {
    block = pool.acquire(bytes);
  }
  if (block.data == nullptr) {
    wait("make room in its pool");
    release_freed();
    pool.trim();
    block = pool.acquire(bytes);
  }
  if (block.data == nullptr) {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "allocating GPU memory");
    throw MemoryError(concatenate("this needs another ", format_bytes(static_cast<double>(bytes)),
                                  " on ", context().device.name(), ", which has ",
                                  format_bytes(static_cast<double>(free)), " free"));
  }
  return block;
}

/// A loan takes about as long as a launch, so small blocks share one.
Block CudaBackend::on_loan(std::size_t bytes) const {
  constexpr std::size_t kAlignment = 256;
  constexpr std::size_t kMostShared = 1 << 20;
  bytes = round_up(bytes, kAlignment);
  if (bytes > kMostShared) {
    std::shared_ptr<void> loan = borrow(bytes);
    return {loan.get(), bytes, std::move(loan)};
  }
  if (bytes > spare_.bytes) {
    const std::size_t size = std::clamp<std::size_t>(8 * bytes, 64 << 10, 4 * kMostShared);
    std::shared_ptr<void> loan = borrow(size);
    spare_ = {loan.get(), size, std::move(loan)};
  }
  spare_.bytes -= bytes;
  return {static_cast<std::byte*>(spare_.data) + spare_.bytes, bytes, spare_.loan};
}

std::shared_ptr<void> CudaBackend::borrow(std::size_t bytes) const {
  require_capacity(static_cast<double>(bytes));
  if (!context().allocator) {
    // In a capture these become nodes, and the graph owns the memory.
    void* data = nullptr;
    check(cudaMallocAsync(&data, bytes, queue()), "allocating GPU memory");
    return {data, [stream = queue()](void* owned) { cudaFreeAsync(owned, stream); }};
  }
  try {
    return context().allocator(bytes);
  } catch (const MemoryError&) {
    wait("make room");
    release_freed();
    device_->pool().trim();
    return context().allocator(bytes);
  }
}

void CudaBackend::release(Device device, Block block) noexcept {
  const CudaBackend* call = call_in_progress;
  const bool is_on_loan = block.loan != nullptr;
  if (call != nullptr && call->context().device == device && call->takes_loans() == is_on_loan) {
    call->freed_.keep(std::move(block), call->device_->pool().idle_limit(), [&](const Block& old) {
      if (!is_on_loan) {
        drain(stream_of(*call));
        call->device_->pool().release(old);
      }
    });
  } else if (!is_on_loan && !forked_after_cuda_started()) {
    CudaDevice::of(device).pool().release_after_all(block);
  }
}

void CudaBackend::release_freed() const noexcept {
  freed_.clear([this](const Block& block) {
    if (block.loan == nullptr) {
      device_->pool().release(block);
    }
  });
}

void CudaBackend::require_reachable(const char* name, const void* data) const {
  cudaPointerAttributes pointer{};
  check(cudaPointerGetAttributes(&pointer, data), "looking up a pointer");
  const bool elsewhere =
      pointer.type == cudaMemoryTypeDevice && pointer.device != context().device.cuda_index();
  // What a graph allocates is unknown until it runs.
  const bool is_unknown = pointer.type == cudaMemoryTypeUnregistered && !is_captured_;
  if (is_unknown || elsewhere) {
    throw_invalid(name, " does not lie on ", context().device.name());
  }
}

}  // namespace zono
