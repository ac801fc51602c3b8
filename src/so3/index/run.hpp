#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "core/math/portable.hpp"

namespace zono::so3 {

/// A query leaves a run of this length or more to `sort_runs`.
constexpr index_t kLongRun = 1024;

/// A neighbour, ordered by distance and then by index.
template <Real T, class Number = index_t>
struct alignas(8) Found {
  T distance;
  Number number;

  /// The bits of numbers that are not negative are in their order, so with 32 bits for each member
  /// one comparison will do.
  ZONO_INLINE std::uint64_t key() const {
    return std::uint64_t{std::bit_cast<std::uint32_t>(distance)} << 32 | number;
  }

  ZONO_INLINE static Found from_key(std::uint64_t key) {
    return {std::bit_cast<T>(static_cast<std::uint32_t>(key >> 32)), static_cast<Number>(key)};
  }

  ZONO_INLINE bool operator<(const Found& other) const {
    if constexpr (sizeof(T) + sizeof(Number) == 8) {
      return key() < other.key();
    }
    return distance < other.distance || (distance == other.distance && number < other.number);
  }
};

/// A GPU stores these 16 bytes at a time.
template <class T>
struct alignas(16) Four {
  std::array<T, 4> values;
};

/// One query's stretch of the two outputs, which can serve as a heap with the farthest on top.
template <Real T>
struct Run {
  T* distances;
  index_t* indices;

  ZONO_INLINE Run from(index_t start) const { return {distances + start, indices + start}; }
  ZONO_INLINE Found<T> operator[](index_t i) const { return {distances[i], indices[i]}; }

  ZONO_INLINE void set(index_t i, const Found<T>& found) const {
    distances[i] = found.distance;
    indices[i] = found.number;
  }

  ZONO_INLINE bool is_aligned() const {
    const auto addresses =
        reinterpret_cast<std::uintptr_t>(distances) | reinterpret_cast<std::uintptr_t>(indices);
    return addresses % alignof(Four<T>) == 0;
  }

  /// For a multiple of 4 in a run that `is_aligned`.
  ZONO_INLINE void set_four(index_t i, const std::array<Found<T>, 4>& found) const {
    Four<T> of_distances;
    Four<index_t> of_indices;
    each<4>([&](int k) {
      of_distances.values[k] = found[k].distance;
      of_indices.values[k] = found[k].number;
    });
    *reinterpret_cast<Four<T>*>(distances + i) = of_distances;
    *reinterpret_cast<Four<index_t>*>(indices + i) = of_indices;
  }

  /// Puts `found` at or below `place` in a heap of `size`.
  ZONO_INLINE void sink(index_t place, const Found<T> found, index_t size) const {
    for (index_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
      child += child + 1 < size && (*this)[child] < (*this)[child + 1] ? 1 : 0;
      if (!(found < (*this)[child])) {
        break;
      }
      set(place, (*this)[child]);
      place = child;
    }
    set(place, found);
  }

  ZONO_INLINE void make_heap(index_t size) const {
    for (index_t place = size / 2 - 1; place >= 0; --place) {
      sink(place, (*this)[place], size);
    }
  }

  ZONO_INLINE void sort_unless_long(index_t size) const {
    if (size >= kLongRun) {
      return;
    }
    make_heap(size);
    for (index_t last = size - 1; last > 0; --last) {
      const Found<T> displaced = (*this)[last];
      set(last, (*this)[0]);
      sink(0, displaced, last);
    }
  }
};

/// Runs that start at `starts`, or if that is null at multiples of `length`.
template <Real T>
struct Runs {
  Run<T> all;
  index_t count;
  const index_t* starts;
  index_t length;
};

/// Sorts each run, however long.
template <class AnyBackend, Real T>
void sort_runs(const AnyBackend& backend, const Runs<T>& runs);

}  // namespace zono::so3
