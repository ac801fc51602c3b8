#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/dispatch.hpp"
#include "core/text.hpp"
#include "zono/array.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = 2 << 20;

/// Beyond any machine, and safely within 64 bits.
constexpr double kImpossibleBytes = 0x1p60;

void* acquire_on_host(std::size_t bytes) {
  require_room(static_cast<double>(bytes));
  // Faulting in small pages would take longer than most kernels do.
  const bool huge = bytes >= kHugePage;
  const std::size_t alignment = huge ? kHugePage : kCacheLine;
  const std::size_t padded = ceil_div(bytes, alignment) * alignment;
  void* data = std::aligned_alloc(alignment, padded);
  if (data == nullptr) {
    throw MemoryError("the system refused " + format_bytes(static_cast<double>(bytes)) +
                      " of memory");
  }
  if (huge) {
    madvise(data, padded, MADV_HUGEPAGE);
  }
  return data;
}

}  // namespace

Buffer::Buffer(const Context& context, std::span<const index_t> extents, std::size_t item_size) {
  auto needed = static_cast<double>(item_size);
  std::size_t bytes = item_size;
  for (const index_t extent : extents) {
    if (extent < 0) {
      throw_invalid("an array cannot have the extent ", extent);
    }
    needed *= static_cast<double>(extent);
    bytes *= extent;
  }
  if (needed > kImpossibleBytes) {
    throw MemoryError("this needs " + format_bytes(needed) +
                      " of memory, more than any device has");
  }
  if (bytes == 0) {
    return;
  }
  const Release release{.device = context.device, .bytes = bytes};
  if (!context.device.is_cuda()) {
    data_ = {acquire_on_host(bytes), release};
    return;
  }
#ifdef ZONO_WITH_CUDA
  data_ = {CudaBackend(context).acquire(bytes), release};
#else
  throw_built_without_cuda(context.device);
#endif
}

void Buffer::Release::operator()(void* data) const noexcept {
#ifdef ZONO_WITH_CUDA
  if (device.is_cuda()) {
    CudaBackend::release(device, data);
    return;
  }
#endif
  std::free(data);
}

void transfer(const Context& context, const void* from, void* to, std::size_t bytes) {
  dispatch(context, [&](const auto& backend) { backend.copy(from, to, bytes); });
}

void empty_cache() {
#ifdef ZONO_WITH_CUDA
  empty_gpu_pools();
#endif
}

}  // namespace zono
