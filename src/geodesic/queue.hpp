#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "geodesic/grid.hpp"

namespace zono::geodesic {

/// A priority queue in which no key is below the last one taken: a radix heap (Ahuja et al. 1990).
/// An entry waits in the bucket of the highest digit in which it differs from that key.
class RisingQueue {
 public:
  bool is_empty() const { return size_ == 0; }

  void push(std::uint64_t key, Slot slot) {
    ++size_;
    file({key, slot});
  }

  Slot pop() {
    if (least_.empty()) {
      refill();
    }
    --size_;
    const Slot slot = least_.back();
    least_.pop_back();
    return slot;
  }

 private:
  struct Entry {
    std::uint64_t key;
    Slot slot;
  };

  static constexpr int kDigitBits = 6;
  static constexpr int kDigits = 1 << kDigitBits;
  static constexpr int kLevels = ceil_div(64, kDigitBits);

  void file(const Entry& entry) {
    if (entry.key == last_) {
      least_.push_back(entry.slot);
      return;
    }
    const int level = (bit_width(entry.key ^ last_) - 1) / kDigitBits;
    const std::uint64_t digit = (entry.key >> (level * kDigitBits)) % kDigits;
    buckets_[level][digit].push_back(entry);
    filled_digits_[level] |= std::uint64_t{1} << digit;
    filled_levels_ |= 1U << level;
  }

  /// Spreads the first bucket over the levels below it.
  void refill() {
    const int level = lowest_bit(filled_levels_);
    std::vector<Entry>& bucket = buckets_[level][std::countr_zero(filled_digits_[level])];
    filled_digits_[level] &= filled_digits_[level] - 1;
    if (filled_digits_[level] == 0) {
      filled_levels_ &= filled_levels_ - 1;
    }
    last_ = std::ranges::min(bucket, {}, &Entry::key).key;
    for (const Entry& entry : bucket) {
      file(entry);
    }
    bucket.clear();
  }

  std::array<std::array<std::vector<Entry>, kDigits>, kLevels> buckets_;
  std::array<std::uint64_t, kLevels> filled_digits_{};
  std::uint32_t filled_levels_ = 0;
  std::vector<Slot> least_;
  std::uint64_t last_ = 0;
  index_t size_ = 0;
};

}  // namespace zono::geodesic
