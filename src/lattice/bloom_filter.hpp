#pragma once

#include <cstdint>

#include "core/math/atomics.hpp"

namespace zono::lattice {

/// One word a key. In many dimensions nearly all neighbours are absent, and it
/// tells so from a quarter of the table's memory, which stays in the cache.
class BloomFilter {
 public:
  static index_t words_for(index_t count, int dimension) {
    return dimension < 8 ? 0 : count / 2 + 1;
  }

  BloomFilter() = default;

  /// `words` are zeroed. With none, the filter is not in use.
  BloomFilter(std::uint32_t* words, index_t size) : words_(words), size_(size) {}

  ZONO_INLINE bool is_used() const { return size_ != 0; }
  ZONO_INLINE void add(std::uint64_t hash) const { atomic_or(word(hash), bits(hash)); }
  ZONO_INLINE bool may_hold(std::uint64_t hash) const { return (~word(hash) & bits(hash)) == 0; }

  const void* address(std::uint64_t hash) const { return &word(hash); }

 private:
  ZONO_INLINE std::uint32_t& word(std::uint64_t hash) const {
    return words_[(hash >> 32) * size_ >> 32];
  }

  ZONO_INLINE static std::uint32_t bits(std::uint64_t hash) {
    return 1U << (hash >> 17 & 31) | 1U << (hash >> 22 & 31) | 1U << (hash >> 27 & 31);
  }

  std::uint32_t* words_ = nullptr;
  std::uint32_t size_ = 0;
};

}  // namespace zono::lattice
