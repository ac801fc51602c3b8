#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

#include "core/math/integers.hpp"
#include "geodesic/grid.hpp"

namespace zono::geodesic {

/// A priority queue for keys that rise: a radix heap (Ahuja et al. 1990). It sorts its lowest
/// entries a batch at a time, so that its user can see what comes and fetch the memory for it.
class RisingQueue {
 public:
  struct Entry {
    std::uint64_t key;
    Slot slot;

    bool operator>(const Entry& other) const { return key > other.key; }
  };

  bool is_empty() const { return size_ == 0; }

  void push(const Entry& entry) {
    ++size_;
    entry.key <= bound_ ? late_.push(entry) : file(entry);
  }

  Entry pop() {
    --size_;
    if (batch_.size() - taken_ < kLeastAhead && filled_levels_ != 0) {
      refill();
    }
    if (late_.empty() || (taken_ < batch_.size() && late_.top() > batch_[taken_])) {
      return batch_[taken_++];
    }
    const Entry entry = late_.top();
    late_.pop();
    return entry;
  }

  /// The slot that will probably come after so many more, or else 0.
  Slot coming(std::size_t distance) const {
    return taken_ + distance < batch_.size() ? batch_[taken_ + distance].slot : 0;
  }

 private:
  static constexpr std::size_t kLeastAhead = 16;
  static constexpr std::size_t kMostSorted = 16;
  static constexpr int kDigitBits = 6;
  static constexpr int kDigits = 1 << kDigitBits;
  static constexpr int kLevels = ceil_div(64, kDigitBits);

  /// An entry waits in the bucket of the highest digit in which it differs from the bound.
  void file(const Entry& entry) {
    const int level = (bit_width(entry.key ^ bound_) - 1) / kDigitBits;
    const std::uint64_t digit = (entry.key >> (level * kDigitBits)) % kDigits;
    buckets_[level][digit].push_back(entry);
    filled_digits_[level] |= std::uint64_t{1} << digit;
    filled_levels_ |= 1U << level;
  }

  std::vector<Entry>& take_first_bucket() {
    const int level = lowest_bit(filled_levels_);
    const int digit = std::countr_zero(filled_digits_[level]);
    filled_digits_[level] &= filled_digits_[level] - 1;
    if (filled_digits_[level] == 0) {
      filled_levels_ &= filled_levels_ - 1;
    }
    return buckets_[level][digit];
  }

  void refill() {
    batch_.erase(batch_.begin(), batch_.begin() + static_cast<index_t>(taken_));
    taken_ = 0;
    while (batch_.size() < 4 * kLeastAhead && filled_levels_ != 0) {
      std::vector<Entry>& bucket = take_first_bucket();
      if (bucket.size() <= kMostSorted) {
        std::ranges::sort(bucket, {}, &Entry::key);
        bound_ = bucket.back().key;
      } else {
        bound_ = std::ranges::min(bucket, {}, &Entry::key).key;
      }
      for (const Entry& entry : bucket) {
        entry.key <= bound_ ? batch_.push_back(entry) : file(entry);
      }
      bucket.clear();
    }
  }

  /// Keys up to this are in the batch, or came too late for it. Greater ones are in the buckets.
  std::uint64_t bound_ = 0;
  std::vector<Entry> batch_;
  std::size_t taken_ = 0;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> late_;

  std::array<std::array<std::vector<Entry>, kDigits>, kLevels> buckets_;
  std::array<std::uint64_t, kLevels> filled_digits_{};
  std::uint32_t filled_levels_ = 0;
  index_t size_ = 0;
};

}  // namespace zono::geodesic
