// Finds neighbours in batches, asking for memory a stage before it is needed.

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

constexpr index_t kBatch = 16;

struct Search {
  std::uint64_t hash;
  std::uint32_t vertex;
  int axis;
};

template <class Words>
void link_batch(Words words, const Linking& linking, index_t begin, index_t end) {
  std::array<Search, kBatch * kMaxCorners> searches;
  int count = 0;
  for (int axis = 0; axis < linking.axes; ++axis) {
    for (index_t vertex = begin; vertex < end; ++vertex) {
      const std::uint64_t hash = hash_key(words, linking.key_ahead(words, vertex, axis));
      __builtin_prefetch(linking.bloom.is_used() ? linking.bloom.address(hash)
                                                 : linking.table.address(hash));
      searches[count++] = {hash, static_cast<std::uint32_t>(vertex), axis};
    }
  }
  if (linking.bloom.is_used()) {
    const int asked = std::exchange(count, 0);
    for (int i = 0; i < asked; ++i) {
      const Search search = searches[i];
      linking.connect(search.vertex, search.axis, kAbsent);
      searches[count] = search;
      count += linking.bloom.may_hold(search.hash) ? 1 : 0;
    }
    for (int i = 0; i < count; ++i) {
      __builtin_prefetch(linking.table.address(searches[i].hash));
    }
  }
  for (int i = 0; i < count; ++i) {
    const std::uint32_t likely = linking.table.first_match(searches[i].hash);
    __builtin_prefetch(linking.table.keys() + (likely - index_t{1}) * words());
    __builtin_prefetch(linking.behind + searches[i].axis * linking.rows + likely, 1);
  }
  for (int i = 0; i < count; ++i) {
    const auto [hash, vertex, axis] = searches[i];
    linking.connect(vertex, axis,
                    linking.table.find(words, linking.key_ahead(words, vertex, axis), hash));
  }
}

}  // namespace

void link(const CpuBackend& cpu, const Linking& linking) {
  for (int axis = 0; axis < linking.axes; ++axis) {
    linking.connect(kAbsent, axis, kAbsent);
  }
  with_words(linking.words, [&](auto words) {
    cpu.parallel_for(linking.rows - 1, 64 * kBatch, [&](index_t begin, index_t end) {
      for (index_t first = begin; first < end; first += kBatch) {
        link_batch(words, linking, first + 1, std::min(first + kBatch, end) + 1);
      }
    });
  });
}

}  // namespace zono::lattice
