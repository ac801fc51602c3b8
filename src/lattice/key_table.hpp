#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "core/math/atomics.hpp"

namespace zono::lattice {

template <class Words>
using Key = std::array<std::uint64_t, Words::kMost>;

template <class Words>
ZONO_INLINE Key<Words> load_key(Words words, const std::uint64_t* keys, index_t index) {
  Key<Words> key{};
  words.each([&](int word) { key[word] = keys[index * words() + word]; });
  return key;
}

template <class Words>
ZONO_INLINE bool holds_key(Words words, const std::uint64_t* keys, index_t index,
                           const Key<Words>& key) {
  bool equal = true;
  words.each([&](int word) { equal &= keys[index * words() + word] == key[word]; });
  return equal;
}

/// Keys of nearby vertices form arithmetic progressions, which one multiplication would cluster.
template <class Words>
ZONO_INLINE std::uint64_t hash_key(Words words, const Key<Words>& key) {
  constexpr std::uint64_t kOddConstant = 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio
  std::uint64_t hash = 0;
  words.each([&](int word) {
    hash = (hash + key[word]) * kOddConstant;
    hash = (hash ^ hash >> 32) * kOddConstant;
  });
  return hash;
}

/// An open-addressing index into an array of keys, which it does not own. A cell holds the key's
/// number (its index plus one) and, in the bits that this leaves, part of its hash. So the table
/// takes four bytes a cell whatever the keys' width, and still keys are compared in full.
class KeyTable {
 public:
  /// A search reads one bucket at a time, with a single load.
  struct alignas(16) Bucket {
    std::array<std::uint32_t, 4> cells;
  };

  /// For `count` keys to be inserted, which finds repeated ones. Most sets have many.
  static index_t buckets_to_merge(index_t count) { return count / 3 + 1; }

  /// For `count` distinct keys to be searched, which is fast while few buckets are full.
  /// A small table gets more room, as it stays in the cache regardless.
  static index_t buckets_to_search(index_t count) {
    return std::max(count / 2, std::min<index_t>(count, 1 << 18)) + 1;
  }

  KeyTable() = default;

  /// `buckets` are zeroed, and there are `count` keys.
  KeyTable(std::span<Bucket> buckets, const std::uint64_t* keys, index_t count)
      : buckets_(buckets.data()),
        keys_(keys),
        size_(buckets.size()),
        number_mask_(std::bit_ceil(static_cast<std::uint64_t>(count) + 1) - 1) {}

  ZONO_INLINE const std::uint64_t* keys() const { return keys_; }

  /// Enters the key at `index` unless an equal one is there. Returns the index of the one that is.
  template <class Words>
  ZONO_INLINE std::uint32_t insert(Words words, std::uint32_t index) const {
    const auto key = load_key(words, keys_, index);
    return claim(hash_key(words, key), index,
                 [&](std::uint32_t other) { return holds_key(words, keys_, other, key); });
  }

  /// For a key that is known to be new. Reads no keys, so others may be writing them meanwhile.
  ZONO_INLINE void insert_new(std::uint64_t hash, std::uint32_t index) const {
    claim(hash, index, [](std::uint32_t /*other*/) { return false; });
  }

  /// The key's number, or 0 if it is absent. All insertions must have finished.
  template <class Words>
  ZONO_INLINE std::uint32_t find(Words words, const Key<Words>& key, std::uint64_t hash) const {
    for (std::uint32_t place = home(hash);; place = next(place)) {
      const Bucket bucket = buckets_[place];
      const std::uint32_t number = match(
          bucket, hash, [&](std::uint32_t index) { return holds_key(words, keys_, index, key); });
      if (number != 0 || bucket.cells.back() == 0) {
        return number;
      }
    }
  }

  /// Where a search starts, for prefetching.
  const void* address(std::uint64_t hash) const { return &buckets_[home(hash)]; }

  /// What the first bucket tells without any key being read.
  struct Guess {
    std::uint32_t number;  ///< The key's, probably; or 0.
    bool is_full;          ///< If not, and there is no number, the key is absent.
  };

  Guess guess(std::uint64_t hash) const {
    const Bucket& bucket = buckets_[home(hash)];
    const std::uint32_t index = least(untagged(bucket, hash));
    const auto is_found = static_cast<std::uint32_t>(index < number_mask_);
    return {is_found * (index + 1), bucket.cells.back() != 0};
  }

 private:
  using Four = std::array<std::uint32_t, 4>;

  /// For each cell its key's index if the tag is that of `hash`, and else more than any index.
  ZONO_INLINE Four untagged(const Bucket& bucket, std::uint64_t hash) const {
    Four indices;
    ZONO_UNROLL
    for (int i = 0; i < 4; ++i) {
      indices[i] = (bucket.cells[i] ^ tag(hash)) - 1;
    }
    return indices;
  }

  /// The number of the bucket's key that `is_equal`, or 0. Lanes of a warp whose keys lie in
  /// different cells still compare together.
  template <class IsEqual>
  ZONO_INLINE std::uint32_t match(const Bucket& bucket, std::uint64_t hash,
                                  const IsEqual& is_equal) const {
    Four indices = untagged(bucket, hash);
    for (std::uint32_t index = least(indices); index < number_mask_; index = least(indices)) {
      if (is_equal(index)) {
        return index + 1;
      }
      ZONO_UNROLL
      for (std::uint32_t& other : indices) {
        other = other == index ? ~0U : other;
      }
    }
    return 0;
  }

  /// Buckets fill from the front and cells never change, so a stale look only costs a failed claim.
  template <class IsEqual>
  ZONO_INLINE std::uint32_t claim(std::uint64_t hash, std::uint32_t index,
                                  const IsEqual& is_equal) const {
    for (std::uint32_t place = home(hash);; place = next(place)) {
      const Bucket seen = look_at(buckets_[place]);
      if (const std::uint32_t number = match(seen, hash, is_equal); number != 0) {
        return number - 1;
      }
      for (int i = first_empty(seen); i < 4; ++i) {
        const std::uint32_t held = atomic_claim(buckets_[place].cells[i], tag(hash) | (index + 1));
        if (held == 0) {
          return index;
        }
        const std::uint32_t other = (held ^ tag(hash)) - 1;
        if (other < number_mask_ && is_equal(other)) {
          return other;
        }
      }
    }
  }

  ZONO_INLINE static int first_empty(const Bucket& bucket) {
    int first = 4;
    ZONO_UNROLL
    for (int i = 3; i >= 0; --i) {
      first = bucket.cells[i] == 0 ? i : first;
    }
    return first;
  }

  /// Reads a bucket that others may be filling.
  ZONO_INLINE static Bucket look_at(Bucket& bucket) {
    if constexpr (kIsOnGpu) {
      return bucket;
    } else {
      Bucket seen;
      each<4>([&](int i) { seen.cells[i] = atomic_read(bucket.cells[i]); });
      return seen;
    }
  }

  ZONO_INLINE static std::uint32_t least(const Four& numbers) {
    return std::min({numbers[0], numbers[1], numbers[2], numbers[3]});
  }

  ZONO_INLINE std::uint32_t home(std::uint64_t hash) const { return (hash >> 32) * size_ >> 32; }
  ZONO_INLINE std::uint32_t next(std::uint32_t place) const {
    return place + 1 == size_ ? 0 : place + 1;
  }
  ZONO_INLINE std::uint32_t tag(std::uint64_t hash) const { return hash & ~number_mask_; }

  Bucket* buckets_ = nullptr;
  const std::uint64_t* keys_ = nullptr;
  std::uint32_t size_ = 0;
  std::uint32_t number_mask_ = 0;
};

/// Asks for the bucket of a key that comes some way after `index`.
template <class Words>
ZONO_INLINE void prefetch_ahead(Words words, const KeyTable& table, const std::uint64_t* keys,
                                index_t index, index_t count) {
  if constexpr (!kIsOnGpu) {
    if (const index_t later = index + 24; later < count) {
      prefetch(table.address(hash_key(words, load_key(words, keys, later))));
    }
  }
}

}  // namespace zono::lattice
