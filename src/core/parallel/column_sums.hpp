#pragma once

// Sums down the columns of a table whose entries are computed on the way. The order of the
// additions depends only on the table's size, so the result repeats bit for bit.

#include <array>
#include <cmath>
#include <cstdint>

#include "core/math/assert.hpp"
#include "core/math/integers.hpp"
#include "core/parallel/cpu_backend.hpp"

namespace zono {

/// Two sums are taken at once.
using Sums = std::array<double, 2>;

struct Add {
  ZONO_INLINE Sums operator()(const Sums& a, const Sums& b) const {
    return {a[0] + b[0], a[1] + b[1]};
  }
};

/// For terms that are not negative.
struct Greatest {
  ZONO_INLINE Sums operator()(const Sums& a, const Sums& b) const {
    // A term that is NaN is left out, as by `fmax`, which the host would have to call.
    return {b[0] > a[0] ? b[0] : a[0], b[1] > a[1] ? b[1] : a[1]};
  }
};

/// The size of a table, and the scratch memory for any number of sums over it.
struct ColumnSums {
  static constexpr int kMaxColumns = 32;
  static constexpr index_t kMaxParts = 1024;

  template <class AnyBackend>
  ColumnSums(const AnyBackend& backend, index_t rows, int columns)
      : rows(rows),
        columns(columns),
        parts(backend.template allocate<Sums>(kMaxParts * columns)),
        finished_parts(zeros<std::uint32_t>(backend, 1)) {
    ZONO_ASSERT(columns <= kMaxColumns);
  }

  index_t rows;
  int columns;
  Array<Sums, 1> parts;
  Array<std::uint32_t, 1> finished_parts;
};

/// Combines `term(row, column)` over the rows, and then calls `finish(column, sums)`. Its twin for
/// the GPU is in core/cuda/column_sums.cuh.
template <class Term, class Finish, class Combine = Add>
void sum_columns(const CpuBackend& cpu, const char* /*name*/, ColumnSums& table, const Term& term,
                 const Finish& finish, const Combine& combine = {}) {
  constexpr index_t kLeastRows = 2048;
  constexpr index_t kRowsInCache = 128;
  const index_t grain = std::max(kLeastRows, ceil_div(table.rows, ColumnSums::kMaxParts));
  cpu.parallel_for(table.rows, grain, [&](index_t begin, index_t end) {
    std::array<Sums, ColumnSums::kMaxColumns> part{};
    for (index_t first = begin; first < end; first += kRowsInCache) {
      for (int column = 0; column < table.columns; ++column) {
        Sums sums = part[column];
        for (index_t row = first; row < std::min(end, first + kRowsInCache); ++row) {
          sums = combine(sums, term(row, column));
        }
        part[column] = sums;
      }
    }
    std::copy_n(part.begin(), table.columns, table.parts.data() + begin / grain * table.columns);
  });
  for (int column = 0; column < table.columns; ++column) {
    Sums sums{};
    for (index_t part = 0; part < ceil_div(table.rows, grain); ++part) {
      sums = combine(sums, table.parts.data()[part * table.columns + column]);
    }
    finish(column, sums);
  }
}

}  // namespace zono
