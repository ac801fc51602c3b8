#pragma once

#include <bit>

#include "voronoi/forms.hpp"
#include "voronoi/tableau.hpp"

namespace zono::voronoi {

/// The step from a form to its neighbour across a facet.
template <int d>
struct alignas(8) Crossing {
  Move<d> offsets;
  Move<d> basis;  ///< The dual of `offsets`, which the matrix follows.
  std::uint8_t neighbour;
};

/// No row of a crossing's `basis` has entries whose sizes sum to more.
template <int d>
constexpr int kLongestMove = d <= 5 ? 5 : 9;

/// What the walk looks up at run time. It holds no pointer, so a copy of its bytes serves a GPU.
template <int d>
class Atlas {};

template <int d>
  requires(d >= 4)
class Atlas<d> {
 public:
  /// Expands the orbits of facets.
  Atlas();

  ZONO_INLINE const LatticeVector<d>& vector(int form, int number) const {
    return vectors_[form][number];
  }

  /// The rows of the tableau whose basis is the reference vectors.
  ZONO_INLINE const typename Tableau<d>::Rows& first_rows(int form) const { return rows_[form]; }

  /// In units of 2^-48, for the offset whose coordinates have the parities of these bits.
  ZONO_INLINE std::int64_t height(unsigned parities) const { return heights_[parities]; }

  ZONO_INLINE const Crossing<d>& crossing(int form, VectorSet facet) const {
    return crossings_[slots_[find(key(form, facet))] & kIndexMask];
  }

 private:
  static constexpr int kFacets = []<int... kNumbers>(std::integer_sequence<int, kNumbers...>) {
    int count = 0;
    const auto add = [&](const auto& orbits) {
      for (const auto& orbit : orbits) {
        count += orbit.size;
      }
    };
    (add(PerfectForm<d, kNumbers>::kFacets), ...);
    return count;
  }(std::make_integer_sequence<int, kForms<d>>());

  // A hash table. A slot holds a key, and in its low bits the index of a crossing.
  static constexpr int kSlotBits = std::bit_width(unsigned{kFacets}) + (d == 6 ? 1 : 4);
  static constexpr std::uint64_t kIndexMask = 0xFFFF;
  static_assert(kFacets <= kIndexMask);

  ZONO_INLINE static std::uint64_t key(int form, VectorSet facet) {
    return (facet << 3 | form) << 16;
  }

  /// The slot that holds the key, or else the empty one that would.
  ZONO_INLINE std::uint32_t find(std::uint64_t key) const {
    auto slot = static_cast<std::uint32_t>(key * 0x9E3779B97F4A7C15U >> (64 - kSlotBits));
    while ((slots_[slot] & ~kIndexMask) != key && slots_[slot] != 0) {
      slot = (slot + 1) % (1U << kSlotBits);
    }
    return slot;
  }

  template <class Form>
  void add_vectors(int form);

  template <class Form>
  void add_facets(int form, int& count);

  std::array<std::array<LatticeVector<d>, kMostVectors<d>>, kForms<d>> vectors_{};
  std::array<typename Tableau<d>::Rows, kForms<d>> rows_{};
  std::array<std::int64_t, 1U << d> heights_{};
  std::array<std::uint64_t, 1U << kSlotBits> slots_{};
  std::array<Crossing<d>, kFacets> crossings_{};
};

/// On the host. It is built on first use, and kept.
template <int d>
const Atlas<d>& atlas();

}  // namespace zono::voronoi
