// All rows within a radius of each query: they are counted first, and then listed and sorted.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/math/atomics.hpp"
#include "core/runtime/text.hpp"
#include "so3/index/common/schedule.hpp"
#include "so3/metric.hpp"
#include "zono/errors.hpp"

namespace zono::so3 {
namespace {

constexpr double kMostNeighbours = 0x1p32 - 1;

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

/// What the counting of all queries shares.
struct Tally {
  /// Of the rows counted so far, in whole multiples of `kLongRun` for each query.
  std::uint64_t counted;

  std::uint64_t total;
  std::uint64_t has_wrapped;
};

/// Stops wanting rows once all queries together have more than fit.
template <Real T>
struct Counter {
  Ball<T> ball;
  Tally* tally;
  std::uint64_t most;
  std::uint32_t count = 0;

  ZONO_INLINE T bound() const { return ball.bound; }
  ZONO_INLINE bool wants(T square, std::uint32_t /*number*/) const { return square <= ball.bound; }

  ZONO_INLINE void add(T square, std::uint32_t /*number*/) {
    if (ball.holds(square) && ++count % kLongRun == 0 &&
        atomic_add(tally->counted, std::uint64_t{kLongRun}) > most) {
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
    if (atomic_read(counter.tally->counted) <= counter.most) {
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

/// Turns the counts into starts, and returns the tally with the total.
Tally add_up(const ThisBackend& backend, Array<std::uint32_t, 1>& counts, index_t* starts,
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

[[noreturn]] void throw_too_many(double most, double entry_bytes) {
  throw MemoryError(concatenate("the rows within this radius need more than ",
                                format_bytes(most * entry_bytes),
                                ", which is all that is available: query fewer at once"));
}

}  // namespace

template <class AnyBackend, Real T>
Neighbours<T> query_within(const AnyBackend& backend, const Catalogue<T>& catalogue,
                           const Queries& queries, double radius) {
  constexpr double kEntryBytes = sizeof(T) + sizeof(index_t);
  const Ball<T> ball(radius);
  const double pairs = static_cast<double>(queries.count) * static_cast<double>(catalogue.size);
  const double most =
      std::min(backend.capacity(pairs * kEntryBytes) / kEntryBytes, kMostNeighbours);
  if (radius >= kPi<T> && pairs > most) {
    throw_too_many(most, kEntryBytes);
  }
  const double answers = catalogue.density * std::pow(ball.bound, 1.5);
  const auto order = close_order(backend, catalogue, queries, answers);

  Neighbours<T> found;
  found.starts = backend.template allocate<index_t>(queries.count + 1);
  auto counts = backend.template allocate<std::uint32_t>(queries.count + 1);
  auto shared = zeros<Tally>(backend, 1);
  const Counter<T> counter = {ball, shared.data(), static_cast<std::uint64_t>(most)};
  for_each_query(backend, "so3.count_within", catalogue, queries, order, answers,
                 AnswerCount<T>{counter, counts.data()});
  const Tally tally = add_up(backend, counts, found.starts.data(), shared.data());
  if (tally.counted > counter.most || tally.has_wrapped != 0) {
    throw_too_many(most, kEntryBytes);
  }

  backend.require_capacity(static_cast<double>(tally.total) * kEntryBytes);
  found.distances = backend.template allocate<T>(tally.total);
  found.indices = backend.template allocate<index_t>(tally.total);
  const Run<T> out = {found.distances.data(), found.indices.data()};
  for_each_query(backend, "so3.list_within", catalogue, queries, order,
                 static_cast<double>(tally.total) / static_cast<double>(queries.count + 1),
                 AnswerList<T>{ball, out, found.starts.data()});
  if (tally.counted > 0) {
    sort_runs(backend, Runs<T>{out, queries.count, found.starts.data(), 0});
  }
  return found;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(query_within);

}  // namespace zono::so3
