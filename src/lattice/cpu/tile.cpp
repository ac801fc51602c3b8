#include "lattice/cpu/tile.hpp"

#include <algorithm>
#include <bit>

namespace zono::lattice {

TileMerger::TileMerger(const Geometry& geometry, int entries)
    : geometry_(geometry),
      table_(std::bit_ceil(static_cast<unsigned>(entries + entries / 4))),
      keys_(std::make_unique_for_overwrite<std::uint64_t[]>(index_t{entries} * geometry.words)) {}

template <class Words>
int TileMerger::number_of(Words words, const Key<Words>& key) {
  const std::size_t mask = table_.size() - 1;
  std::size_t cell = hash_key(words, key) >> 40 & mask;
  while (table_[cell] != 0 && !holds_key(words, keys_.get(), table_[cell] - 1, key)) {
    cell = (cell + 1) & mask;
  }
  if (table_[cell] == 0) {
    words.each([&](int word) { keys_[count_ * words() + word] = key[word]; });
    table_[cell] = ++count_;
  }
  return table_[cell] - 1;
}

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

  // Neighbouring points often share a corner. Runs of equal keys are found without a branch, which
  // would be mispredicted, and only one key of each goes to the table.
  std::array<Key<Words>, kGroup * kMaxCorners> run_keys;
  PerAxis<std::uint16_t> run_of;
  int runs = 0;
  for (int k = 0; k <= dimension; ++k) {
    Key<Words> previous{~std::uint64_t{0}};
    for (int lane = 0; lane < size; ++lane) {
      const Key<Words> key = simplices.is_near[lane] ? corner[lane] : Key<Words>{kNowhere};
      run_keys[runs] = key;
      runs += holds_key(words, previous.data(), 0, key) ? 0 : 1;
      run_of[k][lane] = runs - 1;
      previous = key;
      const int axis = simplices.axis_of_rank[dimension - k][lane];
      words.each([&](int word) { corner[lane][word] -= geometry_.unit[word][axis]; });
    }
  }

  std::array<std::uint16_t, kGroup * kMaxCorners> numbers;
  for (int run = 0; run < runs; ++run) {
    numbers[run] = number_of(words, run_keys[run]);
  }
  for (int k = 0; k <= dimension; ++k) {
    for (int lane = 0; lane < size; ++lane) {
      locals[k * kGroup + lane] = numbers[run_of[k][lane]];
    }
  }
}

void TileMerger::add(const GroupSimplices& simplices, int size, std::uint16_t* locals) {
  has_strays_ |= std::count(simplices.is_near.begin(), simplices.is_near.begin() + size, false) > 0;
  with_words(geometry_.words, [&](auto words) { add(words, simplices, size, locals); });
}

std::vector<std::uint64_t> TileMerger::keys() const {
  return {keys_.get(), keys_.get() + index_t{count_} * geometry_.words};
}

}  // namespace zono::lattice
