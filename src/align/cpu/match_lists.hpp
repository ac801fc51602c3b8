#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "align/ballot.hpp"

namespace zono::align {

/// For each cell of directions, the places of the target's samples that match it. They wrap around
/// at 16 bits, which is 32 times the greater cloud's size.
struct MatchLists {
  static constexpr int kMostLanes = 32;

  std::vector<int> starts{0};
  std::array<std::vector<std::uint16_t>, 3> places;

  explicit MatchLists(const Election& election) {
    for (int word = 0; word < Directions::kCells * Directions::kWords; ++word) {
      const Bins::Place* const of_word = election.places + word % Directions::kWords * 32;
      for (std::uint32_t left = election.matches[word]; left != 0; left &= left - 1) {
        each<3>([&](int axis) { places[axis].push_back(of_word[lowest_bit(left)].at[axis]); });
      }
      if (word % Directions::kWords == Directions::kWords - 1) {
        starts.push_back(static_cast<int>(places[0].size()));
      }
    }
    each<3>([&](int axis) { places[axis].resize(starts.back() + kMostLanes); });
  }
};

}  // namespace zono::align
