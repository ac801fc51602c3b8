#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "core/call/shape.hpp"
#include "core/math/search.hpp"
#include "zono/array.hpp"

namespace zono::sparse {

/// The most rows or entries that a caller may pass. Mirrored entries still fit 32 unsigned bits.
constexpr index_t kMaxCount = std::numeric_limits<std::int32_t>::max();

/// Stands for no entry, vertex or row.
constexpr std::uint32_t kNothing = std::numeric_limits<std::uint32_t>::max();

/// A row with more entries than this is dense, and is best eliminated last.
inline index_t dense_degree(index_t size) {
  return 32 + static_cast<index_t>(10 * std::sqrt(size));
}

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

/// The one form in which the solvers take a matrix, or a batch of them.
struct Symmetric {
  /// Shared, since an analysis keeps it.
  std::shared_ptr<const Structure> structure;

  /// One member after the other.
  Array<double, 1> values;
  Array<double, 1> diagonal;

  Shape batch{};

  index_t size() const { return structure->size(); }
  index_t members() const { return product(batch); }

  /// As the caller indexes it.
  Shape index_of(index_t member) const {
    return Layout(batch).argument_index(member, static_cast<int>(batch.size()));
  }

  /// "A", or "A[2, 0]" for a member of a batch.
  std::string name_of(index_t member) const { return name_element("A", batch, member); }
};

}  // namespace zono::sparse
