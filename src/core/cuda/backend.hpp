#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/call/check.hpp"
#include "core/parallel/backend.hpp"
#include "core/runtime/idle_blocks.hpp"

// Needs no CUDA header, so that front ends are plain C++. Only builds with CUDA define these.
struct CUstream_st;  // NOLINT(readability-identifier-naming): CUDA's name.

namespace zono {

class CudaDevice;
struct Mailbox;

/// Names the work that is queued while it lives, for a profiler.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name);
  ~ProfilerRange();
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

/// Makes a GPU current while it lives, and then restores the caller's without starting that one.
/// It also lets this thread allocate and wait on streams of our own while others are captured.
class UsingGpu {
 public:
  explicit UsingGpu(int index) noexcept;
  ~UsingGpu();
  UsingGpu(const UsingGpu&) = delete;
  UsingGpu& operator=(const UsingGpu&) = delete;

  /// A `cudaError_t`. At exit, the runtime may be gone already.
  int status() const { return status_; }

 private:
  int status_ = 0;
  int capture_mode_ = 0;
  std::optional<void*> callers_context_;
};

class CudaBackend : public Backend {
 public:
  /// Throws `DeviceError` if the GPU is absent or this process cannot use it, or if the stream is
  /// being captured and the function must wait.
  explicit CudaBackend(const Context& context, const Function& function = {});
  ~CudaBackend();
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  int multiprocessors() const;

  /// How many independent tasks keep the device busy.
  int workers() const { return 4 * multiprocessors(); }

  /// Throws `MemoryError` if allocations of `bytes` in all are sure to fail.
  void require_capacity(double bytes) const;

  /// The most bytes, up to `wanted`, for which allocations are not sure to fail.
  double capacity(double wanted) const;

  /// A status with an alarm, for kernels that end before the call does. It is empty if there is
  /// none to spare.
  Status borrow_status() const;

  /// The status that the device's deferred calls share.
  Status deferred_status(std::uint32_t token) const;

  bool is_captured() const { return is_captured_; }

  /// Keeps something alive for as long as the graph that is being captured.
  void tie_to_graph(std::shared_ptr<void> held) const;

  /// Throws `DeviceError` if the kernel that was launched last could not start.
  static void check_launch(const char* name);

  /// The stream, for work that is about to be queued on it.
  CUstream_st* queue() const;

  /// Whether a kernel may start before the last has ended: see `Predecessor`.
  bool overlaps_kernels() const;

  /// Returns when the stream has finished its work. `reason` completes "this call must ...".
  void wait(const char* reason) const;

  /// Waits, and copies a few bytes to the host.
  void read(const void* from, void* to, std::size_t bytes) const;

  /// Says that kernels read an object, in case they outlive the call.
  void use(const void* object) const { object_ = object; }

  /// Orders the stream after all such kernels, so that it may change the object.
  void await_users(const void* object) const;

  /// Waits, unless the context lets the call's work run on.
  void finish() const;

  // These are queued on the stream.
  void zero(void* data, std::size_t bytes) const;
  void copy(const void* from, void* to, std::size_t bytes) const;

  /// From the host, whose memory may go when this returns. A graph keeps the bytes as a constant.
  void upload(const void* from, void* to, std::size_t bytes) const;

  /// Where kernels find a table that lives as long as the process. It is copied once.
  template <class Table>
  const Table* constant(const Table& table) const {
    return static_cast<const Table*>(constant(&table, sizeof(Table)));
  }

  /// Throws `MemoryError` if the GPU has no room.
  static Block acquire(const Context& context, std::size_t bytes);
  static void set_all_bits(const Context& context, const Block& block);

  /// Kernels of a call in progress may still use the block, so until it ends no other gets it.
  static void release(Device device, Block block) noexcept;

  /// Throws `std::invalid_argument` unless kernels can reach `data`. An illegal address would ruin
  /// CUDA for the whole process.
  void require_reachable(const char* name, const void* data) const;

 private:
  const void* constant(const void* table, std::size_t bytes) const;
  Block acquire(std::size_t bytes) const;
  Block from_pool(std::size_t bytes) const;
  Block on_loan(std::size_t bytes) const;
  std::shared_ptr<void> borrow(std::size_t bytes) const;
  bool takes_loans() const;
  void release_freed() const noexcept;
  void post(const void* from, std::size_t bytes, Mailbox* mailbox) const;

  UsingGpu current_;
  CudaDevice* device_ = nullptr;
  mutable IdleBlocks freed_;
  mutable std::vector<Status> borrowed_;
  mutable Block spare_;  ///< What is left of the last loan for small blocks.
  mutable const void* object_ = nullptr;
  bool is_captured_ = false;
  mutable bool is_idle_ = false;
  int exceptions_at_start_;
  const CudaBackend* outer_call_;
};

/// The GPUs that this process can use: none without a driver, or after a fork.
int count_gpus();
std::string describe_gpu(Device device);
void empty_gpu_pools();

/// The thread's, or 0.
int current_gpu();

/// Whether a deferred call is known to have failed by now.
bool has_failed_on_gpu(std::uint32_t token);

/// Waits for all GPUs in use. Returns each one's first deferred failure by token, and forgets it.
std::map<std::uint32_t, Failure> take_gpu_failures();

}  // namespace zono
