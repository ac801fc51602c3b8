#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <vector>

#include "core/runtime/host_pool.hpp"

namespace zono {

/// Takes large blocks from the host's pool, since the system needs longer for fresh pages than most
/// loops do to fill them.
template <class T>
struct PoolAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name.

  PoolAllocator() = default;

  template <class Other>
  explicit PoolAllocator(const PoolAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) {
    if (!is_large(count)) {
      return std::allocator<T>().allocate(count);
    }
    const Block block = acquire_on_host(kHeader + count * sizeof(T), Fit::kLoose);
    new (block.data) std::size_t(block.bytes);
    return reinterpret_cast<T*>(static_cast<std::byte*>(block.data) + kHeader);
  }

  void deallocate(T* data, std::size_t count) noexcept {
    if (!is_large(count)) {
      std::allocator<T>().deallocate(data, count);
      return;
    }
    void* const header = reinterpret_cast<std::byte*>(data) - kHeader;
    release_on_host({header, *static_cast<std::size_t*>(header)});
  }

  bool operator==(const PoolAllocator&) const = default;

 private:
  /// The block's size is noted before the elements.
  static constexpr std::size_t kHeader = 64;

  static bool is_large(std::size_t count) { return count * sizeof(T) >= 1 << 18; }
};

template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

}  // namespace zono
