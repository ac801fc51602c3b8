#include <cstring>

#include "core/call/dispatch.hpp"
#include "core/runtime/host_pool.hpp"
#include "core/runtime/text.hpp"
#include "zono/array.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

void require_possible(double bytes) {
  constexpr double kImpossibleBytes = 0x1p60;  // Beyond any machine, and safely within 64 bits.
  if (bytes > kImpossibleBytes) {
    throw MemoryError("this needs " + format_bytes(bytes) + " of memory, more than any device has");
  }
}

Block acquire(const Context& context, std::size_t bytes) {
  if (!context.device.is_cuda()) {
    return acquire_on_host(bytes, Fit::kLoose);
  }
#ifdef ZONO_WITH_CUDA
  return CudaBackend::acquire(context, bytes);
#else
  throw_built_without_cuda(context.device);
#endif
}

/// A pool would hide a read of memory that was never written: it often holds the last call's right
/// answer. All bits set are NaN in either precision, and far out of range as an index.
[[maybe_unused]] void fill_with_nan(const Context& context, const Block& block) {
  if (!context.device.is_cuda()) {
    std::memset(block.data, 0xFF, block.bytes);
    return;
  }
#ifdef ZONO_WITH_CUDA
  CudaBackend::set_all_bits(context, block);
#endif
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
  require_possible(needed);
  if (bytes == 0) {
    return;
  }
  const Block block = acquire(context, bytes);
  data_ = {block.data, Release{context.device, bytes, block.bytes, block.loan}};
#ifdef ZONO_ASSERTIONS
  fill_with_nan(context, block);
#endif
}

Buffer Buffer::lasting_on_host(std::size_t bytes) {
  require_possible(static_cast<double>(bytes));
  Buffer buffer;
  if (bytes > 0) {
    const Block block = acquire_on_host(bytes, Fit::kExact);
    buffer.data_ = {block.data, Release{Device(), bytes, block.bytes, nullptr}};
  }
  return buffer;
}

void Buffer::Release::operator()(void* data) const noexcept {
#ifdef ZONO_WITH_CUDA
  if (device.is_cuda()) {
    CudaBackend::release(device, {data, capacity, std::move(loan)});
    return;
  }
#endif
  release_on_host({data, capacity});
}

void transfer(const Context& context, const void* from, void* to, std::size_t bytes) {
  dispatch(context, {"transfer"}, [&](const auto& backend) {
    backend.copy(from, to, bytes);
    backend.wait("finish a transfer");
  });
}

void empty_cache() {
  empty_host_pool();
#ifdef ZONO_WITH_CUDA
  empty_gpu_pools();
#endif
}

}  // namespace zono
