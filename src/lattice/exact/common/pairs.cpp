#include <algorithm>
#include <cmath>

#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"
#include "lattice/exact/tree.hpp"

namespace zono::lattice::exact {
namespace {

/// Sorting pays only where it takes less time than all pairs would.
bool is_worth_sorting(index_t items, index_t sources, index_t readers, int dimension) {
  constexpr index_t kLeastPoints = 512;
  constexpr double kLeastWork = kThisIsGpu ? 0x1p32 : 0x1p26;
  const auto count = static_cast<double>(items);
  const double pairs = count * static_cast<double>(sources) * static_cast<double>(readers);
  return std::min(sources, readers) >= kLeastPoints && pairs * (dimension + 4) >= kLeastWork &&
         count * static_cast<double>(sources + readers) < 0x1p31;
}

/// The chosen of each item's `count` rows, in order.
Placement place_rows(const ThisBackend& backend, index_t items, index_t count, index_t places,
                     Selection chosen) {
  auto placement = backend.allocate<index_t>(items * places);
  const auto fill = [=, out = placement.data()] ZONO_ANYWHERE(index_t place) {
    const index_t first = place / places * count;
    const index_t rank = place % places;
    const index_t row = chosen.ranks == nullptr
                            ? first + rank
                            : partition_point(first, first + count, [&](index_t i) {
                                return chosen.ranks[i + 1] - chosen.ranks[first] <= rank;
                              });
    out[place] = row < first + count ? row : -1;
  };
  for_each(backend, "exact.place_rows", placement.size(), fill, chosen.ranks == nullptr ? 1 : 32);
  return placement;
}

template <Real T>
index_t parts_for(const Sweep<T>& sweep, const Pairs<T>& pairs) {
  constexpr index_t kWantedPoints = kThisIsGpu ? 1 << 23 : 1 << 11;
  constexpr index_t kLeastPlaces = 256;
  constexpr index_t kMostParts = 512;
  const index_t most_sums = std::max<index_t>(1 << 22, 2 * sweep.own.stride * sweep.dimension);
  const index_t points = std::min(kWantedPoints, most_sums / std::max<index_t>(sweep.outputs(), 1));
  // Even many channels are worth a few parts where the device would be nearly idle.
  const index_t few = std::min<index_t>(kWantedPoints / 32 / sweep.own.stride, 8);
  const index_t wanted = std::max(points / sweep.own.stride, few);
  return std::clamp<index_t>(std::min(wanted, pairs.other_places / kLeastPlaces), 1, kMostParts);
}

void fold_parts(const ThisBackend& backend, Task task, index_t parts, Array<double, 1>& results) {
  const index_t size = results.size() / parts;
  const auto fold = [=, out = results.data()] ZONO_ANYWHERE(index_t i) {
    double whole = out[i];
    for (index_t part = 1; part < parts; ++part) {
      const double next = out[part * size + i];
      whole = task == Task::kPeaks ? greater(whole, next) : whole + next;
    }
    out[i] = whole;
  };
  for_each(backend, "exact.fold", parts > 1 ? size : 0, fold, parts);
}

}  // namespace

template <class AnyBackend, Real T>
void filter_pairs(const AnyBackend& backend, const Filter<T>& filter, const Counts& counts,
                  const Goal<T>& goal) {
  const index_t items = counts.items;
  const index_t readers =
      filter.readers.ranks == nullptr ? counts.readers : filter.readers.most_in_item;
  const bool is_sorted = is_worth_sorting(items, counts.sources, readers, filter.dimension);
  const index_t multiple = is_sorted ? Pairs<T>::kGroup : Pairs<T>::kBlock;
  const index_t source_places = round_up(counts.sources, multiple);
  const index_t reader_places = round_up(readers, multiple);

  Placement of_sources = place_rows(backend, items, counts.sources, source_places, {});
  Placement of_queries;
  if (filter.queries) {
    of_queries = place_rows(backend, items, counts.readers, reader_places, filter.readers);
  }
  Ordering ordering{};
  Array<std::uint32_t, 1> seeds;
  if (is_sorted) {
    ordering = plan_ordering(backend, filter, counts);
    const auto keys = sort_places(backend, ordering, filter.positions.data, items, of_sources);
    if (filter.queries) {
      seeds = find_seeds<AnyBackend, T>(
          backend, items, sort_places(backend, ordering, filter.queries->data, items, of_queries),
          keys);
    }
  }
  Sides<T> sides = arrange<AnyBackend, T>(backend, filter, of_sources,
                                          filter.queries ? of_queries : of_sources, nullptr);
  Array<T, 1> source_sketches;
  Array<T, 1> query_sketches;
  if (is_sorted) {
    source_sketches = sketch_planes(backend, ordering.projection, sides.sources);
  }
  if (is_sorted && filter.queries) {
    query_sketches = sketch_planes(backend, ordering.projection, sides.readers);
  }

  const auto run_sweep = [&](Sweep<T> sweep) {
    Pairs<T> pairs{.items = items, .own_places = reader_places, .other_places = source_places};
    pairs.own_sketches = (filter.queries ? query_sketches : source_sketches).data();
    const T* other_sketches = source_sketches.data();
    if (sweep.is_transposed) {
      std::swap(pairs.own_places, pairs.other_places);
      std::swap(pairs.own_sketches, other_sketches);
    }
    pairs.parts = parts_for(sweep, pairs);
    pairs.seeds = seeds.data();
    pairs.floor =
        static_cast<T>(std::log2(kNegligible<T> / static_cast<double>(pairs.other_places + 1)));
    const Array<Node<T>, 1> nodes =
        is_sorted ? build_tree(backend, sweep.other, other_sketches, pairs) : Array<Node<T>, 1>();
    auto results = zeros<double>(backend, pairs.parts * sweep.outputs() * sweep.own.stride);
    sweep.out = results.data();
    run(backend, sweep, pairs);
    fold_parts(backend, sweep.task, pairs.parts, results);
    return results;
  };
  reach(backend, goal, filter, sides, Neighbourhood<T>{run_sweep});
}

ZONO_FOR_THIS_BACKEND_AND_REALS(filter_pairs);

}  // namespace zono::lattice::exact
