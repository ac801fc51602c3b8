#include "sparse/factor/elimination_tree.hpp"

#include <algorithm>
#include <utility>

namespace zono::sparse {

// Liu's algorithm (1986), with path compression.
EliminationTree::EliminationTree(const Backend& backend, std::span<const std::uint32_t> starts,
                                 std::span<const std::int32_t> columns,
                                 std::span<const std::uint32_t> rows)
    : rows_(rows.begin(), rows.end()) {
  constexpr int kRowsPerPoll = 1024;
  const auto size = static_cast<std::int32_t>(rows.size());
  std::vector<std::int32_t> positions(size);
  for (std::int32_t position = 0; position < size; ++position) {
    positions[rows[position]] = position;
  }
  parents_.assign(size, size);
  std::vector<std::int32_t> ancestors(size, size);
  for (std::int32_t position = 0; position < size; ++position) {
    if (position % kRowsPerPoll == 0) {
      backend.poll();
    }
    for (index_t entry = starts[rows[position]]; entry < starts[rows[position] + 1]; ++entry) {
      for (std::int32_t below = positions[columns[entry]]; below < position;) {
        const std::int32_t above = std::exchange(ancestors[below], position);
        if (above == size) {
          parents_[below] = position;
        }
        below = above;
      }
    }
  }
}

std::vector<std::int32_t> EliminationTree::subtree_sizes() const {
  std::vector<std::int32_t> sizes(parents_.size() + 1, 0);
  for (std::size_t position = 0; position < parents_.size(); ++position) {
    sizes[parents_[position]] += ++sizes[position];
  }
  sizes.pop_back();
  return sizes;
}

index_t EliminationTree::first_failure(std::span<const double> pivots) const {
  std::vector<bool> has_failure_below(parents_.size() + 1, false);
  auto lowest = static_cast<std::uint32_t>(rows_.size());
  for (std::size_t position = 0; position < parents_.size(); ++position) {
    if (pivots[position] == 0 && !has_failure_below[position]) {
      lowest = std::min(lowest, rows_[position]);
    }
    if (pivots[position] == 0 || has_failure_below[position]) {
      has_failure_below[parents_[position]] = true;
    }
  }
  return lowest;
}

}  // namespace zono::sparse
