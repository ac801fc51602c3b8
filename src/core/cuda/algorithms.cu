#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <utility>

#include "core/cuda/device.hpp"
#include "core/parallel/algorithms.hpp"

namespace zono {
namespace {

/// CUB's algorithms are called twice: to size their scratch memory, and to run.
template <class Algorithm>
void run_cub(const CudaBackend& gpu, const char* name, const Algorithm& algorithm) {
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes, gpu.queue()), name);
  auto scratch = gpu.allocate<std::byte>(std::max<index_t>(bytes, 1));
  check(algorithm(scratch.data(), bytes, gpu.queue()), name);
}

}  // namespace

void exclusive_scan(const CudaBackend& gpu, Array<std::uint32_t, 1>& values) {
  run_cub(gpu, "a scan", [&](void* scratch, std::size_t& bytes, cudaStream_t stream) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, values.data(), values.size(), stream);
  });
}

void sort(const CudaBackend& gpu, Array<std::uint64_t, 1>& keys, int bits,
          Array<std::uint32_t, 1>* values) {
  if (keys.size() == 0 || bits == 0) {
    return;
  }
  auto other_keys = gpu.allocate<std::uint64_t>(keys.size());
  auto other_values = gpu.allocate<std::uint32_t>(values == nullptr ? 0 : keys.size());
  cub::DoubleBuffer key_buffers(keys.data(), other_keys.data());
  cub::DoubleBuffer value_buffers(values == nullptr ? nullptr : values->data(),
                                  other_values.data());
  run_cub(gpu, "a sort", [&](void* scratch, std::size_t& bytes, cudaStream_t stream) {
    return values == nullptr
               ? cub::DeviceRadixSort::SortKeys(scratch, bytes, key_buffers, keys.size(), 0, bits,
                                                stream)
               : cub::DeviceRadixSort::SortPairs(scratch, bytes, key_buffers, value_buffers,
                                                 keys.size(), 0, bits, stream);
  });
  if (key_buffers.Current() != keys.data()) {
    std::swap(keys, other_keys);
  }
  if (value_buffers.Current() == other_values.data() && values != nullptr) {
    std::swap(*values, other_values);
  }
}

}  // namespace zono
