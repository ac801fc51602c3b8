#include "core/cuda/pool.hpp"

#include <algorithm>
#include <cstdint>

#include "core/cuda/backend.hpp"
#include "core/cuda/device.hpp"
#include "core/cuda/wait.hpp"

namespace zono {
namespace {

constexpr const char* kOrdering = "ordering streams";

/// A handle may come to name another stream, but an id does not.
unsigned long long id_of(cudaStream_t stream) {
  unsigned long long id = 0;
  check(cudaStreamGetId(stream, &id), kOrdering);
  return id;
}

}  // namespace

DevicePool::DevicePool(int index, std::size_t memory, cudaStream_t own_stream)
    : index_(index), memory_(memory), stream_(own_stream) {
  int has_pools = 0;
  check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, index),
        "starting CUDA");
  if (has_pools == 0) {
    return;
  }
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {.type = cudaMemLocationTypeDevice, .id = index};
  check(cudaMemPoolCreate(&pool_, &properties), "creating a memory pool");
  std::uint64_t kept = memory / 5;  // Idle blocks count towards it.
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept),
        "creating a memory pool");
}

Block DevicePool::acquire(std::size_t bytes) {
  collect();
  Block block;
  {
    const std::scoped_lock lock(mutex_);
    block = idle_.take(bytes);
  }
  // Asked for more than the GPU has, the driver would map all of it before giving up.
  if (block.data != nullptr || bytes > memory_) {
    return block;
  }
  const cudaError_t status = pool_ == nullptr
                                 ? cudaMalloc(&block.data, bytes)
                                 : cudaMallocFromPoolAsync(&block.data, bytes, pool_, stream_);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return {};
  }
  check(status, "allocating GPU memory");
  check(drain(stream_), "allocating GPU memory");
  return {block.data, bytes};
}

Block DevicePool::take_in_order(cudaStream_t stream, std::size_t bytes) {
  if (!has_lanes_) {
    return {};
  }
  const unsigned long long id = id_of(stream);
  const std::scoped_lock lock(mutex_);
  const auto lane = std::ranges::find(lanes_, id, &Lane::stream_id);
  return lane == lanes_.end() ? Block() : lane->scratch.take(bytes);
}

void DevicePool::release(const Block& block) noexcept {
  const std::scoped_lock lock(mutex_);
  idle_.keep(block, idle_limit(), [this](const Block& old) { dispose(old); });
}

void DevicePool::release_after_all(const Block& block) noexcept {
  const std::shared_ptr<void> shared(block.data, [this, block](void* /*data*/) { release(block); });
  const std::scoped_lock lock(mutex_);
  for (Lane& lane : lanes_) {
    lane.released.push_back(shared);
  }
}

void DevicePool::dispose(const Block& block) const noexcept {
  const UsingGpu current(index_);
  if (current.status() != cudaSuccess) {
    return;
  }
  pool_ == nullptr ? cudaFree(block.data) : cudaFreeAsync(block.data, stream_);
  drain(stream_);  // Only then does the pool shrink to its threshold.
}

void DevicePool::leave_running(cudaStream_t stream, IdleBlocks& scratch, const void* object) {
  const unsigned long long id = id_of(stream);
  const std::scoped_lock lock(mutex_);
  auto lane = std::ranges::find(lanes_, id, &Lane::stream_id);
  if (lane == lanes_.end()) {
    cudaEvent_t end = nullptr;
    check(cudaEventCreateWithFlags(&end, cudaEventDisableTiming), kOrdering);
    lane = lanes_.insert(lane, {id, end});
    has_lanes_ = true;
  }
  check(cudaEventRecord(lane->end, stream), kOrdering);
  if (object != nullptr && std::ranges::find(lane->objects, object) == lane->objects.end()) {
    lane->objects.push_back(object);
  }
  const auto give_back = [&](const Block& old) {
    pool_ == nullptr ? cudaFree(old.data) : cudaFreeAsync(old.data, stream);
  };
  scratch.clear([&](const Block& block) {
    if (block.loan == nullptr) {
      lane->scratch.keep(block, idle_limit(), give_back);
    }
  });
}

void DevicePool::await_users(cudaStream_t stream, const void* object) {
  const std::scoped_lock lock(mutex_);
  for (const Lane& lane : lanes_) {
    if (std::ranges::find(lane.objects, object) != lane.objects.end()) {
      check(cudaStreamWaitEvent(stream, lane.end), kOrdering);
    }
  }
}

void DevicePool::collect() {
  if (!has_lanes_) {
    return;
  }
  std::list<Lane> ended;  // Releasing takes the lock, so they go after it.
  {
    const std::scoped_lock lock(mutex_);
    for (auto next = lanes_.begin(); next != lanes_.end();) {
      if (const auto lane = next++; cudaEventQuery(lane->end) == cudaSuccess) {
        ended.splice(ended.end(), lanes_, lane);
      }
    }
    has_lanes_ = !lanes_.empty();
  }
  for (Lane& lane : ended) {
    cudaEventDestroy(lane.end);
    lane.scratch.clear([this](const Block& block) { release(block); });
  }
}

void DevicePool::trim() {
  const UsingGpu current(index_);
  {
    const std::scoped_lock lock(mutex_);
    for (const Lane& lane : lanes_) {
      drain(lane.end);
    }
  }
  collect();
  const std::scoped_lock lock(mutex_);
  idle_.clear([this](const Block& block) { dispose(block); });
  if (pool_ != nullptr) {
    check(cudaMemPoolTrimTo(pool_, 0), "trimming the memory pool");
  }
}

}  // namespace zono
