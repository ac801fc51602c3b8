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
void TileMerger::add(Words words, const GroupKeys& group, std::uint16_t* numbers) {
  for (int first = 0; first < (geometry_.dimension + 1) * kGroup; first += 64) {
    for (std::uint64_t left = group.run_starts[first / 64]; left != 0; left &= left - 1) {
      const int entry = first + std::countr_zero(left);
      Key<Words> key{};
      words.each([&](int word) { key[word] = group.words[word].data()[entry]; });
      // No run is longer, and later ones overwrite what is too much.
      std::fill_n(numbers + entry, kGroup, static_cast<std::uint16_t>(number_of(words, key)));
    }
  }
}

void TileMerger::add(const GroupKeys& group, int size, std::uint16_t* locals) {
  has_strays_ |= group.has_strays;
  std::array<std::uint16_t, GroupKeys::kEntries + kGroup> numbers;
  with_words(geometry_.words, [&](auto words) { add(words, group, numbers.data()); });
  for (int first = 0; first < (geometry_.dimension + 1) * kGroup; first += kGroup) {
    size == kGroup ? std::copy_n(&numbers[first], kGroup, locals + first)
                   : std::copy_n(&numbers[first], size, locals + first);
  }
}

std::vector<std::uint64_t> TileMerger::keys() const {
  return {keys_.get(), keys_.get() + index_t{count_} * geometry_.words};
}

}  // namespace zono::lattice
