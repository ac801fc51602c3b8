#pragma once

// Ways to make a `Structure`. For sources in a folder common/.

#include <cstdint>
#include <utility>

#include "core/parallel/select.hpp"
#include "sparse/matrix/symmetric.hpp"

namespace zono::sparse {

/// From entries that ascend.
inline Structure with_starts(const ThisBackend& backend, index_t size, Array<std::int32_t, 1> rows,
                             Array<std::int32_t, 1> columns) {
  const auto row_of = [all = rows.data()] ZONO_ANYWHERE(index_t entry) { return all[entry]; };
  auto starts = segment_starts(backend, "sparse.index_rows", rows.size(), size, row_of);
  return {std::move(starts), std::move(rows), std::move(columns)};
}

/// The rows and columns whose `renumbered(row)` is not negative. Those must ascend.
template <class Renumber>
Structure restricted(const ThisBackend& backend, const StructureView& view, index_t size,
                     const Renumber& renumbered, bool has_diagonal) {
  const auto stays = [=] ZONO_ANYWHERE(index_t entry) {
    return renumbered(view.rows[entry]) >= 0 && renumbered(view.columns[entry]) >= 0 &&
           (has_diagonal || view.rows[entry] != view.columns[entry]);
  };
  const auto kept = select(backend, "sparse.restrict", view.entries, stays, 2);
  auto rows = backend.allocate<std::int32_t>(kept.size());
  auto columns = backend.allocate<std::int32_t>(kept.size());
  const auto copy = [=, entries = kept.data(), new_rows = rows.data(), new_columns = columns.data()]
      ZONO_ANYWHERE(index_t i) {
        new_rows[i] = static_cast<std::int32_t>(renumbered(view.rows[entries[i]]));
        new_columns[i] = static_cast<std::int32_t>(renumbered(view.columns[entries[i]]));
      };
  for_each(backend, "sparse.renumber", kept.size(), copy, 4);
  return with_starts(backend, size, std::move(rows), std::move(columns));
}

/// A structure, and for each of its entries the first key that stands for it; then their end.
struct Merged {
  Structure structure;
  Array<std::uint32_t, 1> heads;
};

/// From sorted keys, each a row above `bits` bits of a column. Rows from `size` on are left out.
inline Merged merge_keys(const ThisBackend& backend, const Array<std::uint64_t, 1>& sorted,
                         int bits, index_t size) {
  const std::uint64_t* keys = sorted.data();
  const index_t count = sorted.size();
  const auto is_head = [=] ZONO_ANYWHERE(index_t i) {
    return i == 0 || (static_cast<index_t>(keys[i - 1] >> bits) < size &&
                      (i == count || keys[i] != keys[i - 1]));
  };
  auto heads = select(backend, "sparse.heads", count + 1, is_head);
  auto rows = backend.allocate<std::int32_t>(heads.size() - 1);
  auto columns = backend.allocate<std::int32_t>(heads.size() - 1);
  const auto unpack = [=, head = heads.data(), new_rows = rows.data(), new_columns = columns.data()]
      ZONO_ANYWHERE(index_t entry) {
        const std::uint64_t key = keys[head[entry]];
        new_rows[entry] = static_cast<std::int32_t>(key >> bits);
        new_columns[entry] = static_cast<std::int32_t>(key & ((std::uint64_t{1} << bits) - 1));
      };
  for_each(backend, "sparse.unpack", rows.size(), unpack, 4);
  return {with_starts(backend, size, std::move(rows), std::move(columns)), std::move(heads)};
}

}  // namespace zono::sparse
