#pragma once

#include <algorithm>

#include "core/parallel/this_backend.hpp"

namespace zono {

/// `sum_columns` over points, for any number of channels.
template <class Term, class Finish, class Combine>
void sum_channels(const ThisBackend& backend, const char* name, index_t points, index_t channels,
                  const Term& term, const Finish& finish, const Combine& combine) {
  for (index_t first = 0; first < channels; first += ColumnSums::kMaxColumns) {
    const auto count =
        static_cast<int>(std::min<index_t>(channels - first, ColumnSums::kMaxColumns));
    ColumnSums table(backend, points, count);
    sum_columns(
        backend, name, table,
        [=] ZONO_ANYWHERE(index_t point, int column) { return term(point, first + column); },
        [=] ZONO_ANYWHERE(int column, const Sums& sums) { finish(first + column, sums); }, combine);
  }
}

/// Combines `term(i)` below `count`, and waits for the result.
template <class Term, class Combine = Add>
Sums reduce(const ThisBackend& backend, const char* name, index_t count, const Term& term,
            const Combine& combine = {}) {
  ColumnSums table(backend, count, 1);
  auto result = backend.allocate<Sums>(1);
  sum_columns(
      backend, name, table, [=] ZONO_ANYWHERE(index_t i, int) { return term(i); },
      [out = result.data()] ZONO_ANYWHERE(int, const Sums& sums) { *out = sums; }, combine);
  return fetch(backend, result.data());
}

/// The greatest `term(i)`, or 0. It stays on the device.
template <class Term>
Array<double, 1> greatest_of(const ThisBackend& backend, const char* name, index_t count,
                             const Term& term) {
  auto greatest = backend.allocate<double>(1);
  ColumnSums table(backend, count, 1);
  sum_columns(
      backend, name, table, [=] ZONO_ANYWHERE(index_t i, int) { return Sums{term(i), 0}; },
      [out = greatest.data()] ZONO_ANYWHERE(int, const Sums& sums) { *out = sums[0]; }, Greatest());
  return greatest;
}

}  // namespace zono
