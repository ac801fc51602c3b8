#pragma once

// The answer of a radius query: the rows are counted first, and then listed and sorted.

#include <algorithm>

#include "core/math/atomics.hpp"
#include "core/parallel/this_backend.hpp"
#include "core/runtime/text.hpp"
#include "so3/index/run.hpp"
#include "zono/errors.hpp"
#include "zono/so3.hpp"

namespace zono::so3 {

/// What the counting of all queries shares.
struct Tally {
  /// Of the rows counted so far, in whole multiples of `kLongRun` for each query.
  std::uint64_t counted;

  std::uint64_t total;
  std::uint64_t has_wrapped;
};

/// Lets the counting stop once all queries together have more rows than fit.
struct Quota {
  Tally* tally;
  std::uint64_t most;

  ZONO_INLINE bool is_spent() const { return atomic_read(tally->counted) > most; }

  /// Adds one to a query's count, and tells whether to go on.
  ZONO_INLINE bool take(std::uint32_t& count) const {
    return ++count % kLongRun != 0 || atomic_add(tally->counted, std::uint64_t{kLongRun}) <= most;
  }
};

/// Turns the counts into starts, and returns the tally with the total.
inline Tally add_up(const ThisBackend& backend, Array<std::uint32_t, 1>& counts, index_t* starts,
                    Tally* tally) {
  exclusive_scan(backend, counts);
  const auto widen = [=, sums = counts.data(), last = counts.size() - 1] ZONO_ANYWHERE(index_t i) {
    starts[i] = sums[i];
    if (i == last) {
      tally->total = sums[i];
    } else if (sums[i + 1] < sums[i]) {
      atomic_max(tally->has_wrapped, std::uint64_t{1});
    }
  };
  for_each(backend, "so3.starts", counts.size(), widen);
  return fetch(backend, tally);
}

/// `count(quota, counts)` writes each query's number of rows. `list(out, starts, mean_count)`
/// writes the rows, and sorts them unless they are a long run. Waits once in between.
template <Real T, class Count, class List>
Neighbours<T> find_neighbours(const ThisBackend& backend, index_t queries, index_t rows,
                              bool wants_all, const Count& count, const List& list) {
  constexpr double kMostNeighbours = 0x1p32 - 1;
  constexpr double kEntryBytes = sizeof(T) + sizeof(index_t);
  const double pairs = static_cast<double>(queries) * static_cast<double>(rows);
  const double most =
      std::min(backend.capacity(pairs * kEntryBytes) / kEntryBytes, kMostNeighbours);
  const auto require_few = [&](bool are_few) {
    if (!are_few) {
      throw MemoryError(concatenate("the rows within this radius need more than ",
                                    format_bytes(most * kEntryBytes),
                                    ", which is all that is available: query fewer at once"));
    }
  };
  require_few(!wants_all || pairs <= most);

  Neighbours<T> found;
  found.starts = backend.allocate<index_t>(queries + 1);
  auto counts = backend.allocate<std::uint32_t>(queries + 1);
  auto shared = zeros<Tally>(backend, 1);
  const Quota quota{shared.data(), static_cast<std::uint64_t>(most)};
  count(quota, counts.data());
  const Tally tally = add_up(backend, counts, found.starts.data(), shared.data());
  require_few(tally.counted <= quota.most && tally.has_wrapped == 0);

  backend.require_capacity(static_cast<double>(tally.total) * kEntryBytes);
  found.distances = backend.allocate<T>(tally.total);
  found.indices = backend.allocate<index_t>(tally.total);
  const Run<T> out = {found.distances.data(), found.indices.data()};
  list(out, found.starts.data(),
       static_cast<double>(tally.total) / static_cast<double>(queries + 1));
  if (tally.counted > 0) {
    sort_runs(backend, Runs<T>{out, queries, found.starts.data(), 0});
  }
  return found;
}

}  // namespace zono::so3
