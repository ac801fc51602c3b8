#pragma once

// Arrays of small integers packed into words, so that a tableau fits the registers of one thread.

#include <array>
#include <cstdint>

#include "core/math/integers.hpp"
#include "voronoi/exact.hpp"

namespace zono::voronoi {

/// `items[index]`. An index that is not constant would move the array out of a GPU's registers.
template <class T, std::size_t kSize>
ZONO_INLINE T pick(const std::array<T, kSize>& items, int index) {
  if constexpr (kIsOnGpu) {
    T item = items[0];
    each<kSize>([&](int i) { item = i == index ? T(items[i]) : T(item); });
    return item;
  } else {
    return items[index];
  }
}

/// Integers from -7 to 7 as the digits of numbers in base 16. A linear combination of those
/// combines all their digits at once, and only its final digits need be in range.
template <int kCount>
class Digits {
 public:
  /// Holds `digit` in that place, and zeros.
  ZONO_INLINE static Digits single(int place, int digit) {
    Digits result;
    each<kWords>(
        [&](int w) { result.words_[w] = w == place / 8 ? digit * (1U << 4 * (place & 7)) : 0; });
    return result;
  }

  /// Moves the digit to the top of a word, and rounds the lower ones away.
  ZONO_INLINE int operator[](int place) const {
    std::uint32_t raised = 1U << 27;
    each<kWords>(
        [&](int w) { raised += words_[w] * (w == place >> 3 ? 1U << (28 - 4 * (place & 7)) : 0); });
    return static_cast<std::int32_t>(raised) >> 28;
  }

  ZONO_INLINE friend Digits plus_product(Digits sum, int factor, const Digits& other) {
    each<kWords>([&](int w) { sum.words_[w] += factor * other.words_[w]; });
    return sum;
  }

  /// As for `Exact`.
  ZONO_INLINE friend Digits divided(Digits digits, int divisor) {
    each<kWords>([&](int w) {
      std::uint32_t& word = digits.words_[w];
      word = divisor == 2 ? static_cast<std::int32_t>(word) >> 1 : word * inverse_of_odd(3U);
    });
    return digits;
  }

 private:
  static constexpr int kWords = ceil_div(kCount, 8);

  std::array<std::uint32_t, kWords> words_{};
};

/// Numbers below 256, at first `first`, `first + 1`, ...
template <int kCount>
class Labels {
 public:
  ZONO_INLINE explicit Labels(int first) {
    each<kCount>(
        [&](int i) { words_[i / 4] |= static_cast<std::uint32_t>(first + i) << shift(i); });
  }

  ZONO_INLINE int operator[](int i) const {
    return static_cast<int>(pick(words_, i / 4) >> shift(i) & 255);
  }

  ZONO_INLINE void add(int i, int change) {
    each<kWords>([&](int word) {
      words_[word] += word == i / 4 ? static_cast<std::uint32_t>(change) << shift(i) : 0;
    });
  }

 private:
  static constexpr int kWords = ceil_div(kCount, 4);

  ZONO_INLINE static int shift(int i) { return 8 * (i & 3); }

  std::array<std::uint32_t, kWords> words_{};
};

}  // namespace zono::voronoi
