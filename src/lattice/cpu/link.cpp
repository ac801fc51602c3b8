// Finds neighbours in batches, asking for memory a stage before it is needed.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

constexpr index_t kBatch = 16;

/// Half of all searches find nothing, so no stage branches on that: it keeps the others for the
/// next.
template <class Words>
class Batch {
 public:
  Batch(Words words, const Linking& linking) : words_(words), linking_(linking) {}

  void link(index_t begin, index_t end) {
    start(begin, end);
    if (linking_.bloom.is_used()) {
      keep_if([&](const Search& search) { return linking_.bloom.may_hold(search.hash); });
      for (const Search& search : searches()) {
        prefetch(linking_.table.address(search.hash));
      }
    }
    keep_if([&](Search& search) {
      const KeyTable::Guess guess = linking_.table.guess(search.hash);
      search.neighbour = guess.number;
      return (guess.number | static_cast<std::uint32_t>(guess.is_full)) != 0;
    });
    for (const Search& search : searches()) {
      prefetch(linking_.table.keys() + (std::max(search.neighbour, 1U) - index_t{1}) * words_());
      prefetch(linking_.behind + search.axis * linking_.rows + search.neighbour);
    }
    for (const auto [hash, vertex, neighbour, axis] : searches()) {
      const Key<Words> key = linking_.key_ahead(words_, vertex, axis);
      const bool is_right =
          neighbour != kAbsent && holds_key(words_, linking_.table.keys(), neighbour - 1, key);
      linking_.connect(vertex, axis, is_right ? neighbour : linking_.table.find(words_, key, hash));
    }
  }

 private:
  struct Search {
    std::uint64_t hash;
    std::uint32_t vertex;
    std::uint32_t neighbour;
    int axis;
  };

  std::span<Search> searches() { return std::span(searches_).first(count_); }

  void start(index_t begin, index_t end) {
    Search* next = searches_.data();
    for (int axis = 0; axis < linking_.axes; ++axis) {
      for (auto vertex = static_cast<std::uint32_t>(begin); vertex < end; ++vertex) {
        const std::uint64_t hash = hash_key(words_, linking_.key_ahead(words_, vertex, axis));
        prefetch(linking_.bloom.is_used() ? linking_.bloom.address(hash)
                                          : linking_.table.address(hash));
        linking_.connect(vertex, axis, kAbsent);
        *next++ = {hash, vertex, kAbsent, axis};
      }
    }
    count_ = next - searches_.data();
  }

  template <class MayExist>
  void keep_if(const MayExist& may_exist) {
    std::size_t kept = 0;
    for (const Search search : searches()) {
      searches_[kept] = search;
      kept += static_cast<std::size_t>(may_exist(searches_[kept]));
    }
    count_ = kept;
  }

  Words words_;
  Linking linking_;  ///< A copy, which no store can alias.
  std::array<Search, kBatch * kMaxCorners> searches_;
  std::size_t count_ = 0;
};

}  // namespace

void link(const CpuBackend& cpu, const Linking& linking) {
  for (int axis = 0; axis < linking.axes; ++axis) {
    linking.connect(kAbsent, axis, kAbsent);
  }
  with_words(linking.words, [&](auto words) {
    cpu.parallel_for(linking.rows - 1, 64 * kBatch, [&](index_t begin, index_t end) {
      Batch batch(words, linking);
      for (index_t first = begin; first < end; first += kBatch) {
        batch.link(first + 1, std::min(first + kBatch, end) + 1);
      }
    });
  });
}

}  // namespace zono::lattice
