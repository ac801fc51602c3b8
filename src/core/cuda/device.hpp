#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "core/call/check.hpp"
#include "core/runtime/idle_blocks.hpp"
#include "zono/context.hpp"

namespace zono {

/// Turns a failure of `action` into a `MemoryError` or a `DeviceError`.
void check(cudaError_t status, const char* action);

/// Whether CUDA was started before this process was forked, so that it must be left alone.
bool forked_after_cuda_started();

/// Throws `DeviceError` unless this process can use the GPU.
void require_present(Device device);

/// Whether the code that the current GPU runs was compiled for one that overlaps kernels.
bool kernels_await_predecessors();

/// Memory on the host that kernels write to. One goes with each status.
struct alignas(64) Mailbox {
  std::uint32_t alarm;
  std::uint32_t is_full;
  std::array<std::byte, 56> bytes;

  static Mailbox* of(Status status) { return reinterpret_cast<Mailbox*>(status.alarm); }
};

/// What the process keeps for a GPU that it has used: a memory pool of its own, since the device's
/// default one belongs to everybody, and idle blocks from it.
class CudaDevice {
 public:
  /// The GPU must be current the first time. Never destroyed, so exit leaves CUDA alone.
  static CudaDevice& of(Device device);

  int multiprocessors() const { return multiprocessors_; }
  std::size_t memory() const { return memory_; }
  bool overlaps_kernels() const { return overlaps_kernels_; }

  /// The most that a list of idle blocks should hold.
  std::size_t idle_limit() const { return memory_ / 8; }

  /// An empty block if the GPU has no room. The GPU must be current. Call `catch_up` before use.
  Block acquire(std::size_t bytes);

  /// For a block that only work which was left running may still use.
  void release(Block block) noexcept;

  /// Notes that the stream has work of a call that is about to return.
  void leave_running(cudaStream_t stream);

  /// Orders the stream after all work that was left running. `seen` remembers how far, from 0.
  void catch_up(cudaStream_t stream, std::uint64_t& seen) const;

  /// The GPU's copy of a table that never changes. The GPU must be current.
  const void* constant(const void* table, std::size_t bytes);

  /// Empty if all are lent.
  Status lend_status();

  /// For a status that no kernel uses any more. The GPU must be current.
  void take_back(Status status) noexcept;

  /// Gives all idle memory back to the driver.
  void trim();

 private:
  explicit CudaDevice(int index);
  void make_statuses();
  void dispose(Block block) const noexcept;

  int index_;
  int multiprocessors_ = 0;
  std::size_t memory_ = 0;
  bool overlaps_kernels_;
  cudaMemPool_t pool_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t left_running_ = nullptr;
  std::atomic<std::uint64_t> calls_left_running_{0};
  std::mutex mutex_;
  IdleBlocks idle_;
  std::vector<Status> idle_statuses_;
  std::map<const void*, const void*> constants_;
};

}  // namespace zono
