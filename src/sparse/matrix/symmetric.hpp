#pragma once

#include <cstdint>
#include <limits>
#include <memory>

#include "core/math/search.hpp"
#include "zono/array.hpp"

namespace zono::sparse {

/// The most rows or entries that a caller may pass. Mirrored entries still fit 32 unsigned bits.
constexpr index_t kMaxCount = std::numeric_limits<std::int32_t>::max();

struct StructureView {
  index_t size;
  index_t entries;
  const std::uint32_t* starts;
  const std::int32_t* rows;
  const std::int32_t* columns;

  /// The entry at (row, column), or -1. It looks at the entry `guess` first.
  ZONO_INLINE index_t find(index_t row, std::int32_t column, index_t guess) const {
    const index_t begin = starts[row];
    const index_t end = starts[row + 1];
    if (guess >= begin && guess < end && columns[guess] == column) {
      return guess;
    }
    const index_t entry = lower_bound(columns, begin, end, column);
    return entry < end && columns[entry] == column ? entry : -1;
  }
};

/// The places of a matrix's entries: sorted by row and column, each once, in both triangles.
struct Structure {
  Array<std::uint32_t, 1> starts;
  Array<std::int32_t, 1> rows;
  Array<std::int32_t, 1> columns;

  index_t size() const { return starts.size() - 1; }
  index_t entries() const { return columns.size(); }
  StructureView view() const {
    return {size(), entries(), starts.data(), rows.data(), columns.data()};
  }
};

/// The one form in which the solvers take a matrix.
struct Symmetric {
  /// Shared, since a factor keeps it.
  std::shared_ptr<const Structure> structure;
  Array<double, 1> values;
  Array<double, 1> diagonal;

  index_t size() const { return structure->size(); }
};

}  // namespace zono::sparse
