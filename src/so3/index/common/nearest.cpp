// The k nearest rows of each query.

#include "so3/index/nearest.hpp"

#include "so3/index/common/schedule.hpp"

namespace zono::so3 {
namespace {

template <Real T, class Collector>
struct AnswerNearest {
  Run<T> out;
  index_t k;
  T bound;

  ZONO_INLINE void prepare(index_t i) const {
    prefetch(out.distances + i * k);
    prefetch(out.indices + i * k);
  }

  ZONO_FLATTENED void operator()(const Catalogue<T>& catalogue, const Quaternion<T>& query,
                                 index_t i) const {
    find_nearest<Collector>(catalogue, query, bound, out.from(i * k), k);
  }
};

template <Real T, int kMost>
using SomeNearest = std::conditional_t<kThisIsGpu, QueuedNearest<T, kMost>, FewNearest<T, kMost>>;

/// Calls `body(std::type_identity<Collector>())` with the collector that is fastest for k.
template <Real T, class Body>
void with_collector(index_t k, const Body& body) {
  if (k == 1) {
    body(std::type_identity<FewNearest<T, 1>>());
  } else if (k <= 8) {
    body(std::type_identity<SomeNearest<T, 8>>());
  } else if (k <= 16) {
    body(std::type_identity<SomeNearest<T, 16>>());
  } else if (k <= 32) {
    body(std::type_identity<SomeNearest<T, 32>>());
  } else {
    body(std::type_identity<ManyNearest<T>>());
  }
}

}  // namespace

template <class AnyBackend, Real T>
void query_nearest(const AnyBackend& backend, const Catalogue<T>& catalogue, const Queries& queries,
                   index_t k, const Run<T>& out) {
  if constexpr (!kThisIsGpu && std::is_same_v<T, float>) {
    if (k == 1 && catalogue.is_one_grid()) {
      query_side_by_side(backend, catalogue, queries, out);
      return;
    }
  }
  const auto answers = static_cast<double>(k);
  const auto order = close_order(backend, catalogue, queries, answers);
  with_collector<T>(k, [&]<class Collector>(std::type_identity<Collector>) {
    for_each_query(backend, "so3.nearest", catalogue, queries, order, answers,
                   AnswerNearest<T, Collector>{out, k, first_bound(catalogue, k)});
  });
  if (std::min(k, catalogue.size) >= kLongRun) {
    sort_runs(backend, Runs<T>{out, queries.count, nullptr, k});
  }
}

ZONO_FOR_THIS_BACKEND_AND_REALS(query_nearest);

template <Real T>
void query_nearest_here(const Catalogue<T>& catalogue, const Quaternion<T>& query, index_t k,
                        const Run<T>& out) {
  with_collector<T>(k, [&]<class Collector>(std::type_identity<Collector>) {
    const AnswerNearest<T, Collector> answer = {out, k, first_bound(catalogue, k)};
    answer(catalogue, query, 0);
  });
}

ZONO_FOR_REALS_ON_HOST(query_nearest_here);

}  // namespace zono::so3
