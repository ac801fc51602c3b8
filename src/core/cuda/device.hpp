#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "core/call/check.hpp"
#include "core/cuda/pool.hpp"
#include "zono/context.hpp"

namespace zono {

/// Turns a failure of `action` into a `MemoryError` or a `DeviceError`.
void check(cudaError_t status, const char* action);

/// Whether CUDA was started before this process was forked, so that it must be left alone.
bool forked_after_cuda_started();

/// Throws `DeviceError` unless this process can use the GPU. Returns its index.
int require_present(Device device);

/// Whether the code that the current GPU runs was compiled for one that overlaps kernels.
bool kernels_await_predecessors();

/// Memory on the host that kernels write to. One goes with each status.
struct alignas(64) Mailbox {
  std::uint32_t alarm;
  std::uint32_t is_full;
  std::array<std::byte, 56> bytes;

  static Mailbox* of(Status status) { return reinterpret_cast<Mailbox*>(status.alarm); }
};

/// What the process keeps for a GPU that it has used.
class CudaDevice {
 public:
  /// The GPU must be current the first time. Never destroyed, so exit leaves CUDA alone.
  static CudaDevice& of(Device device);

  int multiprocessors() const { return multiprocessors_; }
  std::size_t memory() const { return memory_; }
  bool overlaps_kernels() const { return overlaps_kernels_; }

  DevicePool& pool() { return pool_; }

  /// The GPU's copy of a table that never changes. The GPU must be current.
  const void* constant(const void* table, std::size_t bytes);

  /// Empty if all are lent.
  Status lend_status();

  /// For a status that no kernel uses any more. The GPU must be current.
  void take_back(Status status) noexcept;

  /// The one that deferred calls share.
  Status deferred_status() const { return deferred_; }

  /// Waits for the GPU. Adds the first failure of a deferred call, if there is one, and forgets it.
  void take_deferred(std::map<std::uint32_t, Failure>& failures);

 private:
  explicit CudaDevice(int index);
  void make_statuses();
  void reset(Status status) const noexcept;

  int index_;
  int multiprocessors_ = 0;
  std::size_t memory_;
  bool overlaps_kernels_;
  cudaStream_t stream_;
  DevicePool pool_;
  std::mutex mutex_;
  Status deferred_;
  std::vector<Status> idle_statuses_;
  std::map<const void*, const void*> constants_;
};

}  // namespace zono
