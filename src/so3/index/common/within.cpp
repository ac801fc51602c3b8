// All rows within a radius of each query.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "so3/index/common/neighbours.hpp"
#include "so3/index/common/schedule.hpp"
#include "so3/metric.hpp"

namespace zono::so3 {
namespace {

template <Real T>
struct Ball {
  T radius;

  /// A little more than the squared chord of the radius; the angle decides.
  T bound;

  explicit Ball(double wanted) : radius(static_cast<T>(std::min(wanted, std::numbers::pi))) {
    radius = radius > wanted ? std::nextafter(radius, T{0}) : radius;
    const double chord = 2 * std::sin(static_cast<double>(radius) / 4);
    bound = wanted >= kPi<T> ? kWholeSpace : static_cast<T>(chord * chord * 1.00001 + 1e-37);
  }

  ZONO_INLINE bool holds(T square) const { return square <= bound && angle_of(square) <= radius; }
};

template <Real T>
struct Counter {
  Ball<T> ball;
  Quota quota;
  std::uint32_t count = 0;

  ZONO_INLINE T bound() const { return ball.bound; }
  ZONO_INLINE bool wants(T square, std::uint32_t /*number*/) const { return square <= ball.bound; }

  ZONO_INLINE void add(T square, std::uint32_t /*number*/) {
    if (ball.holds(square) && !quota.take(count)) {
      ball.bound = 0;
    }
  }
};

template <Real T>
struct Lister {
  Ball<T> ball;
  Run<T> out;
  index_t count = 0;

  ZONO_INLINE T bound() const { return ball.bound; }
  ZONO_INLINE bool wants(T square, std::uint32_t /*number*/) const { return square <= ball.bound; }

  ZONO_INLINE void add(T square, std::uint32_t number) {
    if (ball.holds(square)) {
      out.set(count++, {angle_of(square), number});
    }
  }
};

template <Real T>
struct AnswerCount {
  Counter<T> fresh;
  std::uint32_t* counts;

  ZONO_INLINE void prepare(index_t i) const { prefetch(counts + i); }

  ZONO_FLATTENED void operator()(const Catalogue<T>& catalogue, const Quaternion<T>& query,
                                 index_t i) const {
    Counter<T> counter = fresh;
    if (!counter.quota.is_spent()) {
      catalogue.collect(query, counter);
    }
    counts[i] = counter.count;
  }
};

template <Real T>
struct AnswerList {
  Ball<T> ball;
  Run<T> out;
  const index_t* starts;

  ZONO_INLINE void prepare(index_t i) const { prefetch(starts + i); }

  ZONO_FLATTENED void operator()(const Catalogue<T>& catalogue, const Quaternion<T>& query,
                                 index_t i) const {
    if (starts[i + 1] > starts[i]) {
      Lister<T> lister = {ball, out.from(starts[i])};
      catalogue.collect(query, lister);
      lister.out.sort_unless_long(lister.count);
    }
  }
};

}  // namespace

template <class AnyBackend, Real T>
Neighbours<T> query_within(const AnyBackend& backend, const Catalogue<T>& catalogue,
                           const Queries& queries, double radius) {
  const Ball<T> ball(radius);
  const double answers = catalogue.density * std::pow(ball.bound, 1.5);
  Array<std::uint32_t, 1> order;
  const auto count = [&](const Quota& quota, auto* counts) {
    order = close_order(backend, catalogue, queries, answers);
    for_each_query(backend, "so3.count_within", catalogue, queries, order, answers,
                   AnswerCount<T>{{ball, quota}, counts});
  };
  const auto list = [&](const Run<T>& out, const index_t* starts, double mean_count) {
    for_each_query(backend, "so3.list_within", catalogue, queries, order, mean_count,
                   AnswerList<T>{ball, out, starts});
  };
  return find_neighbours<T>(backend, queries.count, catalogue.size, radius >= kPi<T>, count, list);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(query_within);

}  // namespace zono::so3
