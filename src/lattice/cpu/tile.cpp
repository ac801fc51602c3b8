#include "lattice/cpu/tile.hpp"

#include <algorithm>
#include <bit>

#include "lattice/key_table.hpp"

namespace zono::lattice {

TileMerger::TileMerger(const Geometry& geometry, int entries)
    : geometry_(geometry),
      table_(std::bit_ceil(static_cast<unsigned>(entries + entries / 4))),
      keys_(std::make_unique_for_overwrite<std::uint64_t[]>(index_t{entries} * geometry.words)) {}

template <class Words>
void TileMerger::add(Words words, const GroupSimplices& simplices, int size,
                     std::uint16_t* locals) {
  const int dimension = geometry_.dimension;
  std::array<Key<Words>, kGroup> corner;
  for (int lane = 0; lane < size; ++lane) {
    words.each([&](int word) {
      std::uint64_t key = Geometry::item_key(simplices.item[lane], word);
      for (int i = 0; i <= dimension; ++i) {
        key += static_cast<std::uint64_t>(simplices.base[i][lane]) * geometry_.unit[word][i];
      }
      corner[lane][word] = key;
    });
  }

  // Local copies, because the stores below could otherwise be to the members.
  std::uint16_t* const table = table_.data();
  std::uint64_t* const keys = keys_.get();
  const std::size_t mask = table_.size() - 1;
  index_t count = count_;
  for (int k = 0; k <= dimension; ++k) {
    for (int lane = 0; lane < size; ++lane) {
      const Key<Words> key = simplices.is_near[lane] ? corner[lane] : Key<Words>{kNowhere};
      std::size_t cell = hash_key(words, key) >> 40 & mask;
      while (table[cell] != 0 && !holds_key(words, keys, table[cell] - 1, key)) {
        cell = (cell + 1) & mask;
      }
      if (table[cell] == 0) {
        words.each([&](int word) { keys[count * words() + word] = key[word]; });
        table[cell] = ++count;
      }
      locals[k * kGroup + lane] = table[cell] - 1;
      const int axis = simplices.axis_of_rank[dimension - k][lane];
      words.each([&](int word) { corner[lane][word] -= geometry_.unit[word][axis]; });
    }
  }
  count_ = static_cast<int>(count);
}

void TileMerger::add(const GroupSimplices& simplices, int size, std::uint16_t* locals) {
  has_strays_ |= std::count(simplices.is_near.begin(), simplices.is_near.begin() + size, false) > 0;
  with_words(geometry_.words, [&](auto words) { add(words, simplices, size, locals); });
}

std::vector<std::uint64_t> TileMerger::keys() const {
  return {keys_.get(), keys_.get() + index_t{count_} * geometry_.words};
}

}  // namespace zono::lattice
