#include "core/cuda/backend.hpp"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <stdexcept>

#include "core/cuda/device.hpp"
#include "core/cuda/wait.hpp"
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

CudaBackend::CudaBackend(const Context& context)
    : Backend(context),
      exceptions_at_start_(std::uncaught_exceptions()),
      outer_call_(call_in_progress) {
  require_present(context.device);
  check(cudaGetDevice(&callers_device_), "starting CUDA");
  check(cudaSetDevice(context.device.cuda_index()), "starting CUDA");
  device_ = &CudaDevice::of(context.device);
  device_->catch_up(stream_of(*this), caught_up_);
  call_in_progress = this;
}

CudaBackend::~CudaBackend() {
  if (std::uncaught_exceptions() > exceptions_at_start_) {
    // The caller may free its arrays as soon as it has the error.
    drain(stream_of(*this));
    cudaGetLastError();
  }
  for (const Status& status : borrowed_) {
    device_->take_back(status);
  }
  release_freed();
  call_in_progress = outer_call_;
  if (callers_device_ != context().device.cuda_index()) {
    cudaSetDevice(callers_device_);
  }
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

void CudaBackend::leave_running() const {
  if (!is_idle_) {
    device_->leave_running(stream_of(*this));
  }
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
  return CudaBackend(context).acquire(bytes);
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
  if (block.data == nullptr) {
    block = device_->acquire(bytes);
  }
  if (block.data == nullptr) {
    wait("make room in its pool");
    release_freed();
    device_->trim();
    block = device_->acquire(bytes);
  }
  if (block.data == nullptr) {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "allocating GPU memory");
    throw MemoryError(concatenate("this needs another ", format_bytes(static_cast<double>(bytes)),
                                  " on ", context().device.name(), ", which has ",
                                  format_bytes(static_cast<double>(free)), " free"));
  }
  device_->catch_up(stream_of(*this), caught_up_);
  return block;
}

void CudaBackend::release(Device device, Block block) noexcept {
  const CudaBackend* call = call_in_progress;
  if (call != nullptr && call->context().device == device) {
    call->freed_.keep(block, call->device_->idle_limit(), [&](Block old) {
      drain(stream_of(*call));
      call->device_->release(old);
    });
  } else if (!forked_after_cuda_started()) {
    CudaDevice::of(device).release(block);
  }
}

void CudaBackend::release_freed() const noexcept {
  freed_.clear([this](Block block) { device_->release(block); });
}

void CudaBackend::require_reachable(const char* name, const void* data) const {
  cudaPointerAttributes pointer{};
  check(cudaPointerGetAttributes(&pointer, data), "looking up a pointer");
  const bool elsewhere =
      pointer.type == cudaMemoryTypeDevice && pointer.device != context().device.cuda_index();
  if (pointer.type == cudaMemoryTypeUnregistered || elsewhere) {
    throw_invalid(name, " does not lie on ", context().device.name());
  }
}

}  // namespace zono
