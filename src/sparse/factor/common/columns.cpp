// L as a matrix in compressed columns.

#include <cmath>
#include <limits>
#include <utility>

#include "core/parallel/reduce.hpp"
#include "sparse/factor/cholesky.hpp"

namespace zono::sparse {
namespace {

/// Calls `visit(position, value)` for the nonzeros of a column, from its diagonal down. A factor
/// that has failed has only a diagonal of NaN.
template <class Visit>
ZONO_INLINE void each_nonzero(const PanelMap& map, const double* panels, bool has_failed,
                              double negligible, index_t position, const Visit& visit) {
  const Column column = map.column(position);
  const auto own = static_cast<int>(position - column.first_pivot);
  visit(column.position(own),
        has_failed ? std::numeric_limits<double>::quiet_NaN() : 1 / panels[column.at(own)]);
  for (int row = own + 1; row < column.rows() && !has_failed; ++row) {
    if (const double value = panels[column.at(row)]; std::abs(value) > negligible) {
      visit(column.position(row), value);
    }
  }
}

/// Sorts the rows of each column, which were those of our own order.
void sort_columns(const ThisBackend& backend, const std::uint32_t* starts, index_t size,
                  Columns& columns) {
  const index_t count = columns.rows.size();
  const int bits = bit_width(size);
  auto keys = backend.allocate<std::uint64_t>(count);
  auto sources = backend.allocate<std::uint32_t>(count);
  const auto list = [=, rows = columns.rows.data(), key = keys.data(), source = sources.data()]
      ZONO_ANYWHERE(index_t column) {
        for (index_t i = starts[column]; i < starts[column + 1]; ++i) {
          key[i] = column << bits | rows[i];
          source[i] = i;
        }
      };
  for_each(backend, "sparse.list_columns", size, list, 1 + count / (size + 1));
  sort(backend, keys, 2 * bits, &sources);
  auto values = backend.allocate<double>(count);
  const auto gather = [=, key = keys.data(), source = sources.data(), rows = columns.rows.data(),
                       from = columns.values.data(), to = values.data()] ZONO_ANYWHERE(index_t i) {
    rows[i] = static_cast<std::int32_t>(key[i] & ((std::uint64_t{1} << bits) - 1));
    to[i] = from[source[i]];
  };
  for_each(backend, "sparse.sort_columns", count, gather, 4);
  columns.values = std::move(values);
}

}  // namespace

template <class AnyBackend>
Columns columns_of(const AnyBackend& backend, const Cholesky& factor, const std::int32_t* places,
                   double negligible) {
  const PanelMap map = factor.symbolic->map();
  const double* panels = factor.panels.data();
  const bool has_failed = factor.failure.has_value();
  const index_t size = factor.size();
  const index_t cost = 1 + factor.panels.size() / (size + 1);
  auto starts = zeros<std::uint32_t>(backend, size + 1);
  const auto count = [=, counts = starts.data()] ZONO_ANYWHERE(index_t position) {
    std::uint32_t nonzeros = 0;
    each_nonzero(map, panels, has_failed, negligible, position,
                 [&](std::int32_t, double) { ++nonzeros; });
    counts[places == nullptr ? position : places[position]] = nonzeros;
    return Sums{static_cast<double>(nonzeros), 0};
  };
  const auto total = static_cast<index_t>(reduce(backend, "sparse.count_nonzeros", size, count)[0]);
  if (total > kMaxCount) {
    throw_invalid("L has ", total, " entries, but a matrix may have 2^31 - 1 = ", kMaxCount);
  }
  exclusive_scan(backend, starts);

  Columns columns{backend.template allocate<std::int32_t>(size + 1),
                  backend.template allocate<std::int32_t>(total),
                  backend.template allocate<double>(total)};
  backend.copy(starts.data(), columns.starts.data(), (size + 1) * sizeof(std::int32_t));
  const auto write = [=, start = starts.data(), rows = columns.rows.data(),
                      values = columns.values.data()] ZONO_ANYWHERE(index_t position) {
    index_t next = start[places == nullptr ? position : places[position]];
    each_nonzero(map, panels, has_failed, negligible, position,
                 [&](std::int32_t row, double value) {
                   rows[next] = places == nullptr ? row : places[row];
                   values[next++] = value;
                 });
  };
  for_each(backend, "sparse.write_columns", size, write, cost);
  if (places != nullptr) {
    sort_columns(backend, starts.data(), size, columns);
  }
  return columns;
}

ZONO_FOR_THIS_BACKEND(columns_of);

}  // namespace zono::sparse
