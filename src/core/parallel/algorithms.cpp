#include "core/parallel/algorithms.hpp"

#include <numeric>
#include <utility>
#include <vector>

#include "core/math/integers.hpp"

namespace zono {
namespace {

constexpr index_t kItemsPerTask = 1 << 16;
constexpr int kMaxDigitBits = 10;

/// One pass of a radix sort.
struct Digit {
  int shift;
  int bits;

  index_t buckets() const { return index_t{1} << bits; }
  index_t of(std::uint64_t key) const {
    return static_cast<index_t>(key >> shift) & (buckets() - 1);
  }
};

/// Where each task puts its first key of each bucket.
std::vector<index_t> bucket_starts(const CpuBackend& cpu, const Array<std::uint64_t, 1>& keys,
                                   Digit digit) {
  const index_t tasks = ceil_div(keys.size(), kItemsPerTask);
  std::vector<index_t> starts(tasks * digit.buckets());
  cpu.parallel_for(keys.size(), kItemsPerTask, [&](index_t begin, index_t end) {
    index_t* counts = &starts[begin / kItemsPerTask * digit.buckets()];
    for (index_t i = begin; i < end; ++i) {
      ++counts[digit.of(keys.data()[i])];
    }
  });
  index_t next = 0;
  for (index_t bucket = 0; bucket < digit.buckets(); ++bucket) {
    for (index_t task = 0; task < tasks; ++task) {
      next += std::exchange(starts[task * digit.buckets() + bucket], next);
    }
  }
  return starts;
}

}  // namespace

void exclusive_scan(const CpuBackend& cpu, Array<std::uint32_t, 1>& values) {
  std::uint32_t* data = values.data();
  std::vector<std::uint32_t> sums(ceil_div(values.size(), kItemsPerTask));
  cpu.parallel_for(values.size(), kItemsPerTask, [&](index_t begin, index_t end) {
    sums[begin / kItemsPerTask] = std::reduce(data + begin, data + end);
  });
  std::exclusive_scan(sums.begin(), sums.end(), sums.begin(), 0U);
  cpu.parallel_for(values.size(), kItemsPerTask, [&](index_t begin, index_t end) {
    std::exclusive_scan(data + begin, data + end, data + begin, sums[begin / kItemsPerTask]);
  });
}

void sort(const CpuBackend& cpu, Array<std::uint64_t, 1>& keys, int bits,
          Array<std::uint32_t, 1>* values) {
  auto sorted_keys = cpu.allocate<std::uint64_t>(keys.size());
  auto sorted_values = cpu.allocate<std::uint32_t>(values == nullptr ? 0 : keys.size());
  const int passes = std::max(ceil_div(bits, kMaxDigitBits), 1);
  for (Digit digit{0, ceil_div(bits, passes)}; digit.shift < bits; digit.shift += digit.bits) {
    std::vector<index_t> starts = bucket_starts(cpu, keys, digit);
    cpu.parallel_for(keys.size(), kItemsPerTask, [&, digit](index_t begin, index_t end) {
      index_t* next = &starts[begin / kItemsPerTask * digit.buckets()];
      for (index_t i = begin; i < end; ++i) {
        const std::uint64_t key = keys.data()[i];
        const index_t place = next[digit.of(key)]++;
        sorted_keys.data()[place] = key;
        if (values != nullptr) {
          sorted_values.data()[place] = values->data()[i];
        }
      }
    });
    std::swap(keys, sorted_keys);
    if (values != nullptr) {
      std::swap(*values, sorted_values);
    }
  }
}

}  // namespace zono
