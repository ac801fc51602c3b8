#include "core/parallel/search_teams.hpp"
#include "se3/nearest.hpp"
#include "se3/steps.hpp"
#include "so3/index/common/neighbours.hpp"

namespace zono::se3 {
namespace {

/// About what a search costs, besides the rows that it finds.
constexpr index_t kSearchCost = 2048;

template <Real T>
struct Counter {
  Team team;
  double radius;
  so3::Quota quota;

  /// Kept by the team's first thread.
  std::uint32_t count = 0;

  ZONO_INLINE T bound() const { return static_cast<T>(radius); }
  ZONO_INLINE bool wants(const Found<T>& found) const { return found.distance <= radius; }
  ZONO_INLINE void add(const Found<T>& /*found*/) {
    const bool must_stop = team.rank() == 0 && !quota.take(count);
    radius = team.vote(must_stop) != 0 ? -1 : radius;
  }
};

template <Real T>
struct Lister {
  double radius;
  so3::Run<T> out;
  index_t count = 0;

  ZONO_INLINE T bound() const { return static_cast<T>(radius); }
  ZONO_INLINE bool wants(const Found<T>& found) const { return found.distance <= radius; }
  ZONO_INLINE void add(const Found<T>& found) { out.set(count++, {found.distance, found.number}); }
};

template <Real T>
struct AnswerCount {
  Catalogue<T> catalogue;
  Poses queries;
  double radius;
  so3::Quota quota;
  std::uint32_t* counts;

  ZONO_INLINE void operator()(const Team& team) const {
    const ReadPose query = queries.read<T>(team.item());
    Counter<T> counter{team, radius, quota};
    if (team.vote(quota.is_spent()) == 0) {
      catalogue.collect(team, catalogue.enter(query), counter);
    }
    team.once([&] { counts[team.item()] = counter.count; });
  }
};

template <Real T>
struct AnswerList {
  Catalogue<T> catalogue;
  Poses queries;
  Lister<T> all;
  const index_t* starts;

  ZONO_INLINE void operator()(const Team& team) const {
    if (const index_t i = team.item(); starts[i + 1] > starts[i]) {
      Lister<T> lister{all.radius, all.out.from(starts[i])};
      catalogue.collect(team, catalogue.enter(queries.read<T>(i)), lister);
      team.once([&] { lister.out.sort_unless_long(lister.count); });
    }
  }
};

/// Queries that lie close together share the rows that they read, and on a GPU the steps that they
/// take. Returns nothing if they are too few for that.
template <Real T>
Array<std::uint32_t, 1> close_order(const ThisBackend& backend, const Catalogue<T>& catalogue,
                                    const Poses& queries, index_t count) {
  constexpr index_t kLeastCount = 1 << 13;
  if (lesser(count, catalogue.size) < kLeastCount || count >> 32 != 0) {
    return {};
  }
  auto keys = backend.allocate<std::uint64_t>(count);
  auto order = backend.allocate<std::uint32_t>(count);
  const int bits = bit_width(catalogue.size);
  const int dropped = greater(bits - 16, 0);
  const auto locate = [=, homes = keys.data(), places = order.data()]
      ZONO_ANYWHERE(const Team& team) {
        const index_t i = team.item();
        const Row<T> query = catalogue.enter(queries.read<T>(i));
        homes[i] = catalogue.parts[0].home_of(team, query, Gauge<T>(catalogue.weight)) >> dropped;
        places[i] = static_cast<std::uint32_t>(i);
      };
  for_each_search(backend, "se3.order_queries", count, locate, kSearchCost / 8);
  sort(backend, keys, bits - dropped, &order);
  return order;
}

}  // namespace

template <class AnyBackend, Real T>
void query_nearest(const AnyBackend& backend, const Catalogue<T>& catalogue, const Poses& queries,
                   index_t count, index_t k, const so3::Run<T>& out) {
  const auto order = close_order(backend, catalogue, queries, count);
  answer_all(backend, AnswerNearest<T>{catalogue, queries, k, out, order.data()}, count,
             kSearchCost * catalogue.zone.image_count() + 256 * lesser(k, catalogue.size));
  if (lesser(k, catalogue.size) >= so3::kLongRun) {
    so3::sort_runs(backend, so3::Runs<T>{out, count, nullptr, k});
  }
}

template <class AnyBackend, Real T>
so3::Neighbours<T> query_within(const AnyBackend& backend, const Catalogue<T>& catalogue,
                                const Poses& queries, index_t count, double radius) {
  const index_t cost = kSearchCost * catalogue.zone.image_count();
  const auto count_rows = [&](const so3::Quota& quota, auto* counts) {
    for_each_search(backend, "se3.count_within", count,
                    AnswerCount<T>{catalogue, queries, radius, quota, counts}, cost);
  };
  const auto list_rows = [&](const so3::Run<T>& out, const index_t* starts, double mean_count) {
    for_each_search(backend, "se3.list_within", count,
                    AnswerList<T>{catalogue, queries, {radius, out}, starts},
                    cost + static_cast<index_t>(64 * mean_count));
  };
  return so3::find_neighbours<T>(backend, count, catalogue.size, std::isinf(radius), count_rows,
                                 list_rows);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(query_nearest);
ZONO_FOR_THIS_BACKEND_AND_REALS(query_within);

}  // namespace zono::se3
