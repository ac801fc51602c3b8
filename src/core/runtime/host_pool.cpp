#include "core/runtime/host_pool.hpp"

#include <sys/mman.h>

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>

#include "core/math/integers.hpp"
#include "core/runtime/text.hpp"
#include "zono/array.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kLeastPooled = 128 << 10;  // The heap reuses smaller blocks by itself.
constexpr std::size_t kIdleLimit = 512 << 20;

#ifdef ZONO_ASSERTIONS
constexpr std::size_t kLeastExact = 1;  // A sanitizer must know where each block begins and ends.
#else
constexpr std::size_t kLeastExact = kLeastPooled;
#endif

// Nobody waits for the lock, as a fork may have left it held for good: whoever finds it taken does
// without the pool.
constinit std::mutex mutex;
constinit IdleBlocks idle;

/// The C library has a quick way only for blocks of its own alignment. So a small one starts a
/// little way into such a block, and the byte before it says how far.
void* allocate(std::size_t alignment, std::size_t bytes) {
  if (bytes >= kLeastExact) {
    return std::aligned_alloc(alignment, bytes);
  }
  auto* const start = static_cast<std::uint8_t*>(std::malloc(bytes + kCacheLine));
  if (start == nullptr) {
    return nullptr;
  }
  const std::size_t gap = kCacheLine - std::bit_cast<std::uintptr_t>(start) % kCacheLine;
  start[gap - 1] = static_cast<std::uint8_t>(gap);
  return start + gap;
}

void dispose(const Block& block) {
  auto* const data = static_cast<std::uint8_t*>(block.data);
  std::free(block.bytes >= kLeastExact ? data : data - data[-1]);
}

}  // namespace

Block acquire_on_host(std::size_t bytes, Fit fit) {
  const std::size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  const std::size_t padded = ceil_div(bytes, alignment) * alignment;
  if (std::unique_lock lock(mutex, std::defer_lock); padded >= kLeastPooled && lock.try_lock()) {
    if (const Block block = idle.take(padded, fit); block.data != nullptr) {
      return block;
    }
  }
  require_room(static_cast<double>(bytes));
  void* data = allocate(alignment, padded);
  if (data == nullptr && empty_host_pool()) {
    data = allocate(alignment, padded);
  }
  if (data == nullptr) {
    throw MemoryError(
        concatenate("the system refused ", format_bytes(static_cast<double>(bytes)), " of memory"));
  }
  if (alignment == kHugePage) {
    madvise(data, padded, MADV_HUGEPAGE);
  }
  return {data, padded};
}

void release_on_host(const Block& block) noexcept {
  if (std::unique_lock lock(mutex, std::defer_lock);
      block.bytes >= kLeastPooled && lock.try_lock()) {
    idle.keep(block, kIdleLimit, dispose);
  } else {
    dispose(block);
  }
}

bool empty_host_pool() noexcept {
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock || idle.is_empty()) {
    return false;
  }
  idle.clear(dispose);
  return true;
}

}  // namespace zono
