#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/math/integers.hpp"
#include "core/parallel/backend.hpp"
#include "core/parallel/thread_pool.hpp"

namespace zono {

class CpuBackend : public Backend {
 public:
  using Backend::Backend;

  /// Calls `body(begin, end)` on all cores for consecutive ranges of `grain` items. The ranges do
  /// not depend on the number of threads. One should take between 10 microseconds and 50 ms.
  template <class Body>
  void parallel_for(index_t count, index_t grain, const Body& body) const {
    grain = std::max<index_t>(grain, 1);
    run_tasks(
        ceil_div(count, grain),
        [&](index_t task) { body(task * grain, std::min(count, (task + 1) * grain)); },
        [this] { poll(); });
  }

  /// Throws `MemoryError` if allocations of `bytes` in all are sure to fail.
  static void require_capacity(double bytes) { require_room(bytes); }

  /// The most bytes, up to `wanted`, for which allocations are not sure to fail.
  static double capacity(double wanted);

  /// How many independent tasks keep the device busy.
  static int workers() { return num_threads(); }

  /// Loops have finished when they return.
  void wait(const char* /*reason*/) const {}

  static void read(const void* from, void* to, std::size_t bytes) { std::memcpy(to, from, bytes); }

  void zero(void* data, std::size_t bytes) const {
    parallel_for(static_cast<index_t>(bytes), kBytesPerTask, [&](index_t begin, index_t end) {
      std::memset(static_cast<std::byte*>(data) + begin, 0, end - begin);
    });
  }

  void copy(const void* from, void* to, std::size_t bytes) const {
    parallel_for(static_cast<index_t>(bytes), kBytesPerTask, [&](index_t begin, index_t end) {
      std::memcpy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin,
                  end - begin);
    });
  }

  void upload(const void* from, void* to, std::size_t bytes) const { copy(from, to, bytes); }

  static void use(const void* /*object*/) {}
  static void await_users(const void* /*object*/) {}

  /// Where loops find a table that lives as long as the process.
  template <class Table>
  const Table* constant(const Table& table) const {
    return &table;
  }

 private:
  static constexpr index_t kBytesPerTask = 1 << 19;
};

/// Calls `body(i)` for each i below `count`. Its twin for the GPU is in core/cuda/launch.cuh.
/// `cost` is a rough count of the numbers that one call reads.
template <class Body>
void for_each(const CpuBackend& cpu, const char* /*name*/, index_t count, const Body& body,
              index_t cost = 1) {
  constexpr index_t kCostPerTask = 1 << 15;
  cpu.parallel_for(count, kCostPerTask / std::max<index_t>(cost, 1),
                   [&](index_t begin, index_t end) {
                     for (index_t i = begin; i < end; ++i) {
                       body(i);
                     }
                   });
}

}  // namespace zono
