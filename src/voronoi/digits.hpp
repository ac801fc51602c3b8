#pragma once

// Arrays of small integers packed into words, so that a tableau fits the registers of one thread.

#include <array>
#include <cstdint>
#include <type_traits>

#include "core/portable.hpp"

namespace zono::voronoi {

/// `items[index]`. An index that is not constant would move the array out of a GPU's registers.
template <class T, std::size_t kSize>
ZONO_INLINE T pick(const std::array<T, kSize>& items, int index) {
#ifdef __CUDA_ARCH__
  T item = items[0];
  each<kSize>([&](int i) { item = i == index ? items[i] : item; });
  return item;
#else
  return items[index];
#endif
}

/// Integers from -8 to 7 as the digits of one number in base 16. A linear combination of such
/// numbers combines all their digits at once, and only its final digits need be in range.
template <int kCount>
struct Digits {
  using Number = std::conditional_t<kCount <= 6, std::int32_t, std::int64_t>;

  /// The number with a 1 in that place.
  ZONO_INLINE static Number unit(int place) { return Number{1} << 4 * place; }

  ZONO_INLINE static int get(Number number, int place) {
    // With 8 added to every digit, none borrows from the next.
    constexpr Number kEights = ((Number{1} << 4 * kCount) - 1) / 15 * 8;
    return static_cast<int>((number + kEights) >> 4 * place & 15) - 8;
  }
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
