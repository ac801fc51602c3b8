// Sorts long runs with all threads: stably by index, then by distance, and then by run.

#include "so3/index/run.hpp"

#include <bit>
#include <type_traits>

#include "core/math/integers.hpp"
#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::so3 {
namespace {

/// Entries are sorted in batches of whole runs, which bounds the scratch memory.
constexpr index_t kEntriesAtOnce = 1 << 24;

template <class Key>
void sort_by(const ThisBackend& backend, Array<std::uint32_t, 1>& order, int bits, const Key& key) {
  auto keys = backend.allocate<std::uint64_t>(order.size());
  const auto look_up = [=, found = keys.data(), entries = order.data()]
      ZONO_ANYWHERE(index_t i) { found[i] = key(entries[i]); };
  for_each(backend, "so3.sort_keys", order.size(), look_up, 4);
  sort(backend, keys, bits, &order);
}

/// The batch has `count` runs from `first_run` on, and starts at the entry `offset`.
template <Real T>
void sort_batch(const ThisBackend& backend, const Run<T>& batch, index_t entries,
                const Runs<T>& runs, index_t first_run, index_t count, index_t offset) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  auto order = backend.allocate<std::uint32_t>(entries);
  auto copies = backend.allocate<Found<T, std::uint32_t>>(entries);
  const auto copy = [=, places = order.data(), kept = copies.data()] ZONO_ANYWHERE(index_t i) {
    places[i] = static_cast<std::uint32_t>(i);
    kept[i] = {batch.distances[i], static_cast<std::uint32_t>(batch.indices[i])};
  };
  for_each(backend, "so3.copy_runs", entries, copy, 4);
  sort_by(backend, order, 31, [=] ZONO_ANYWHERE(index_t i) { return batch.indices[i]; });
  sort_by(backend, order, 8 * sizeof(T) - 1,
          [=] ZONO_ANYWHERE(index_t i) { return std::bit_cast<Bits>(batch.distances[i]); });
  sort_by(backend, order, bit_width(count), [=] ZONO_ANYWHERE(index_t i) {
    return runs.starts == nullptr ? i / runs.length
                                  : lower_bound(runs.starts + first_run, 0, count, offset + i + 1);
  });
  const auto put = [=, places = order.data(), kept = copies.data()] ZONO_ANYWHERE(index_t i) {
    batch.set(i, {kept[places[i]].distance, kept[places[i]].number});
  };
  for_each(backend, "so3.put_runs", entries, put, 4);
}

}  // namespace

template <class AnyBackend, Real T>
void sort_runs(const AnyBackend& backend, const Runs<T>& runs) {
  const auto starts =
      runs.starts == nullptr ? Array<index_t, 1>() : to_host(backend, runs.starts, runs.count + 1);
  const auto start_of = [&](index_t run) {
    return runs.starts == nullptr ? run * runs.length : starts.data()[run];
  };
  for (index_t first = 0, end = 0; first < runs.count; first = end) {
    const index_t offset = start_of(first);
    end = first + 1;
    while (end < runs.count && start_of(end + 1) - offset <= kEntriesAtOnce) {
      ++end;
    }
    sort_batch(backend, runs.all.from(offset), start_of(end) - offset, runs, first, end - first,
               offset);
    wait_and_poll(backend);
  }
}

ZONO_FOR_THIS_BACKEND_AND_REALS(sort_runs);

}  // namespace zono::so3
