#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/backend.hpp"

namespace zono::sparse {

/// The elimination tree of an ordered matrix, on the host. Fronts give only a coarser one; this is
/// worked out when a pivot is in doubt.
class EliminationTree {
 public:
  /// The arrays are those of `Structure` and `Analysis`.
  EliminationTree(const Backend& backend, std::span<const std::uint32_t> starts,
                  std::span<const std::int32_t> columns, std::span<const std::uint32_t> rows);

  /// By position.
  std::vector<std::int32_t> subtree_sizes() const;

  /// The lowest row whose pivot failed while none below it did. Failed pivots, by position, are 0.
  index_t first_failure(std::span<const double> pivots) const;

 private:
  std::vector<std::uint32_t> rows_;

  /// By position. The roots have a parent past the last.
  std::vector<std::int32_t> parents_;
};

}  // namespace zono::sparse
