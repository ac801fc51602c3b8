#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "core/runtime/idle_blocks.hpp"

namespace zono {

/// A GPU's memory: a CUDA pool of our own, since the default one belongs to everybody, and idle
/// blocks from it. It knows what calls have left running, so that no stream waits for another's.
/// The GPU must be current, but for `release`, `release_after_all` and `trim`.
class DevicePool {
 public:
  /// `own_stream` serves nothing else for long.
  DevicePool(int index, std::size_t memory, cudaStream_t own_stream);

  /// The most that a list of idle blocks should hold.
  std::size_t idle_limit() const { return memory_ / 8; }

  /// A block that nothing uses; an empty one if the GPU has no room.
  Block acquire(std::size_t bytes);

  /// A block that only earlier work on this stream uses, if there is one.
  Block take_in_order(cudaStream_t stream, std::size_t bytes);

  /// For a block that nothing uses.
  void release(const Block& block) noexcept;

  /// For one that any work which was left running may use.
  void release_after_all(const Block& block) noexcept;

  /// Notes that the stream has work of a call that is about to return, and takes its scratch.
  /// `object` is what that work reads, or null.
  void leave_running(cudaStream_t stream, IdleBlocks& scratch, const void* object);

  /// Orders the stream after the work that reads `object`.
  void await_users(cudaStream_t stream, const void* object);

  /// Takes back the memory of work that has ended.
  void collect();

  /// Waits for the work that was left running, and gives all idle memory back to the driver.
  void trim();

 private:
  /// The work that was left running on one stream.
  struct Lane {
    unsigned long long stream_id;
    cudaEvent_t end;
    IdleBlocks scratch{};
    std::vector<const void*> objects{};

    /// Blocks that return to the pool once no lane holds them.
    std::vector<std::shared_ptr<void>> released{};
  };

  void dispose(const Block& block) const noexcept;

  int index_;
  std::size_t memory_;
  cudaStream_t stream_;
  cudaMemPool_t pool_ = nullptr;  ///< Null where the GPU has no pools, as some virtual ones.
  std::mutex mutex_;
  IdleBlocks idle_;
  std::list<Lane> lanes_;
  std::atomic<bool> has_lanes_ = false;
};

}  // namespace zono
