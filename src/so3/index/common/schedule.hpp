#pragma once

// The order in which a batch of queries is answered. For sources that are compiled for both back
// ends.

#include <algorithm>
#include <cstdint>

#include "core/math/integers.hpp"
#include "core/parallel/this_backend.hpp"
#include "so3/index/query.hpp"

namespace zono::so3 {

/// Queries that lie close together share the rows that they read, and on a GPU the steps that they
/// take. Returns nothing if that gains less than sorting costs.
template <Real T>
Array<std::uint32_t, 1> close_order(const ThisBackend& backend, const Catalogue<T>& catalogue,
                                    const Queries& queries, double answers) {
  constexpr index_t kLeastQueries = kThisIsGpu ? 1 << 18 : 1 << 12;
  constexpr index_t kCachedBytes = kThisIsGpu ? 256 << 20 : 512 << 10;
  const bool has_tree = catalogue.parts[0].tree.starts != nullptr;
  const bool is_cheap =
      catalogue.size * index_t{sizeof(Quaternion<T>)} < kCachedBytes && answers < 4 && !has_tree;
  if (is_cheap || queries.count < kLeastQueries || queries.count >> 32 != 0) {
    return {};
  }
  // On the host, the rows that queries with one key read need only fit a core's cache.
  const int cell_bits = kThisIsGpu ? 16 : std::max(bit_width(catalogue.size) - 11, 10);
  const int bits = has_tree ? 40 : cell_bits;
  auto keys = backend.allocate<std::uint64_t>(queries.count);
  auto order = backend.allocate<std::uint32_t>(queries.count);
  const auto encode = [=, zone = catalogue.zone, found = keys.data(), places = order.data()]
      ZONO_ANYWHERE(index_t i) {
        found[i] = morton_code(zone.enter(queries.rotations, i)) >> (kMortonBits - bits);
        places[i] = static_cast<std::uint32_t>(i);
      };
  for_each(backend, "so3.order_queries", queries.count, encode, 8);
  sort(backend, keys, bits, &order);
  return order;
}

template <Real T, class Answer>
struct QueryStep {
  Answer answer;
  Queries queries;
  const std::uint32_t* order;
  index_t first;
  Catalogue<T> catalogue;

  ZONO_INLINE void operator()(index_t turn) const {
    constexpr index_t kAhead = 4;
    if (!kIsOnGpu && order != nullptr && first + turn + kAhead < queries.count) {
      const index_t soon = order[first + turn + kAhead];
      prefetch(queries.rotations.data.address(4 * soon));
      answer.prepare(soon);
    }
    const index_t i = order == nullptr ? first + turn : order[first + turn];
    answer(catalogue, catalogue.zone.enter(queries.rotations, i), i);
  }
};

/// Calls `answer(catalogue, query, i)` for each query i, which is expected to give so many
/// `answers`, and a little earlier `answer.prepare(i)`. A launch cannot be interrupted, so each
/// gets a bounded share.
template <Real T, class Answer>
void for_each_query(const ThisBackend& backend, const char* name, const Catalogue<T>& catalogue,
                    const Queries& queries, const Array<std::uint32_t, 1>& order, double answers,
                    const Answer& answer) {
  const auto cost = static_cast<index_t>(std::min(256 + 32 * answers, 1e6));
  const index_t share = std::max<index_t>((index_t{1} << 30) / cost, 1 << 17);
  for (index_t first = 0; first < queries.count; first += share) {
    if (first > 0) {
      wait_and_poll(backend);
    }
    const QueryStep<T, Answer> step = {answer, queries, order.data(), first, catalogue};
    for_each(backend, name, std::min(share, queries.count - first), step, cost);
  }
}

}  // namespace zono::so3
