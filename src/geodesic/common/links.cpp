#include "geodesic/links.hpp"

#include "geodesic/common/slots.hpp"
#include "zono/voronoi.hpp"

namespace zono::geodesic {
namespace {

/// A point's link to the upwind end of each term. None has a weight unless the point owes its value
/// to the scheme. `Count` is the `SmallSize` of the terms.
template <class Count>
ZONO_INLINE std::array<Link, Count::kMost> links_of(const Solved& solved, const Site& site) {
  const Count count(solved.equations.terms.count);
  const index_t first = site.problem * solved.equations.terms.slots;
  std::array<Link, Count::kMost> links;
  std::array<double, Count::kMost> rates;
  double squares = 0;
  double slope = 0;
  const auto read = [&](const Equations& own) {
    count.each([&](int k) {
      // Steps along the axes are fewer.
      const int term = lesser(k, own.terms.count - 1);
      const Upwind upwind = upwind_of(own, solved.values + first, site.problem, site.slot, term);
      const double rise = k == term ? upwind.drop * upwind.rate : 0;
      squares = multiply_add(rise, rise, squares);
      slope += rise * upwind.rate;
      links[k] = {rise, upwind.end};
      rates[k] = upwind.rate;
    });
    return own.is_free == nullptr || own.is_free[first + site.slot];
  };
  const bool is_free =
      solved.is_stepped(first + site.slot) ? read(solved.steps) : read(solved.equations);
  const bool has_links = is_free && squares >= 1 && solved.values[first + site.slot] != kUnreached;
  count.each(
      [&](int k) { links[k].weight = has_links ? links[k].weight * (rates[k] / slope) : 0; });
  return links;
}

template <class Body>
void with_term_count(const Terms& terms, const Body& body) {
  with_small_size<voronoi::num_weights(kMaxDimension), 2, 3, 6>(terms.count, body);
}

struct Links {
  Array<Link, 1> links;
  Array<std::uint32_t, 1> starts;
  int count;

  LinkLists lists() { return {links.data(), starts.data(), count}; }
};

template <class Count>
struct WriteDown {
  Solved solved;
  Link* links;

  /// If not null, the seeds are marked here.
  Vote* votes;

  ZONO_INLINE void operator()(const TiledGrid<>& /*grid*/, const Site& site) const {
    const Terms& terms = solved.equations.terms;
    const double* values = solved.values + site.problem * terms.slots;
    const index_t row = site.problem * terms.slots + site.slot;
    const Count count(terms.count);
    auto own = links_of<Count>(solved, site);
    double total = 0;
    count.each([&](int k) {
      own[k].weight = values[own[k].slot] < values[site.slot] ? own[k].weight : 0;
      total += own[k].weight;
    });
    count.each([&](int k) {
      const bool exists = own[k].weight > 0;
      links[row * count() + k] =
          exists ? Link{own[k].weight / total, own[k].slot, level_of(values[own[k].slot])}
                 : Link{0, site.slot};
    });
    if (votes != nullptr && total == 0 && values[site.slot] != kUnreached) {
      votes[row].margin = Vote::kSeed;
    }
  }
};

/// A link to an upwind end, and its place in that end's list.
struct alignas(16) Entry {
  double weight;
  Slot end;
  std::uint32_t place;
};

template <class Count>
struct Enlist {
  Solved solved;
  std::uint32_t* counts;
  Entry* entries;

  ZONO_INLINE void operator()(const TiledGrid<>& /*grid*/, const Site& site) const {
    const Terms& terms = solved.equations.terms;
    const auto own = links_of<Count>(solved, site);
    Count(terms.count).each([&](int k) {
      std::uint32_t& count = counts[site.problem * terms.slots + own[k].slot];
      entries[terms.place_in(site.problem, site.slot, k)] = {
          own[k].weight, own[k].slot, own[k].weight > 0 ? atomic_add(count, 1U) : 0};
    });
  }
};

template <class Count>
struct WriteUp {
  Solved solved;
  const Entry* entries;
  const std::uint32_t* starts;
  Link* links;

  ZONO_INLINE void operator()(const TiledGrid<>& /*grid*/, const Site& site) const {
    const Terms& terms = solved.equations.terms;
    const Count count(terms.count);
    const index_t first = site.problem * terms.slots;
    const Level level = level_of(-solved.values[first + site.slot]);
    // All loads come first, since none would pass a store.
    std::array<Entry, Count::kMost> own;
    count.each([&](int k) { own[k] = entries[terms.place_in(site.problem, site.slot, k)]; });
    count.each([&](int k) { own[k].place += starts[first + own[k].end]; });
    count.each([&](int k) {
      if (own[k].weight > 0) {
        links[own[k].place] = {own[k].weight, site.slot, level};
      }
    });
  }
};

struct CastVotes {
  static constexpr Registers kRegisters = Registers::kFew;

  Solved solved;
  Seeds seeds;
  Vote* votes;
  News news;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const index_t row = site.problem * solved.equations.terms.slots + site.slot;
    if (votes[row].margin == Vote::kSeed) {
      votes[row] = {seeds.planter(site.problem, row, site.point), 1};
      news.report(site.problem, site.slot, solved.values[row]);
    } else if (grid.contains(site.point) && is_rough(grid, site)) {
      votes[row].margin = Vote::kRough;
    }
  }

  /// Whether a straight way in the point's norm would explain its distance only by chance.
  template <class Axes>
  ZONO_INLINE bool is_rough(const TiledGrid<Axes>& grid, const Site& site) const {
    const Medium& medium = seeds.medium;
    // A tenth in the cost, but no round number, which a cost and its matrix might round apart.
    constexpr double kMostRatio = 1.1003;
    const double most = medium.is_cost ? kMostRatio : kMostRatio * kMostRatio;
    const double own = medium.cost_or_trace(grid.axes, site.problem, grid.index_of(site.point));
    bool differs = false;
    grid.template for_each_neighbour<2>(site.point, [&](index_t index) {
      const double other = medium.cost_or_trace(grid.axes, site.problem, index);
      differs = differs || (greater(own, other) > most * lesser(own, other) &&
                            !medium.is_wall(site.problem, index));
    });
    return differs;
  }
};

void report_given(const ThisBackend& backend, const Course& course, const Region& region,
                  const double* given, const News& news) {
  constexpr index_t kRun = kThisIsGpu ? 16 : 1 << kCpuTileBits;
  const index_t slots = course.grid.slots();
  const auto report_run = [=] ZONO_ANYWHERE(index_t first) {
    double least = kUnreached;
    for (index_t row = first; row < first + kRun; ++row) {
      const double key = course.sign * course.distances[row];
      least = given[row] != 0 ? lesser(least, key) : least;
    }
    if (least != kUnreached) {
      news.report(first / slots, static_cast<Slot>(first % slots), least);
    }
  };
  for_each_row<kRun>(backend, "geodesic.given", course.grid, region, course.problems, report_run);
}

Course course_of(const Solved& solved, Sense sense, index_t problems) {
  const Terms& terms = solved.equations.terms;
  const bool is_against = sense == Sense::kAgainstFronts;
  return {terms.grid,      problems,
          terms.is_shared, is_against ? terms.reaches : terms.readers,
          terms.reaches,   is_against && solved.equations.has_current,
          solved.values,   is_against ? -1.0 : 1.0};
}

/// Each point's links to those of its upwind ends that lie below it. They form no cycle.
Links links_down(const ThisBackend& backend, const Solved& solved, const Region& region,
                 index_t problems, Vote* votes = nullptr) {
  const Terms& terms = solved.equations.terms;
  Links down{backend.allocate<Link>(problems * terms.slots * terms.count), {}, terms.count};
  with_term_count(terms, [&]<class Count>(const Count&) {
    for_each_slot(backend, "geodesic.links", terms.grid, region, problems,
                  WriteDown<Count>{solved, down.links.data(), votes}, 16 * terms.count);
  });
  return down;
}

/// Each point's links to the points that have it as an upwind end, in no fixed order.
Links links_up(const ThisBackend& backend, const Solved& solved, const Region& region,
               index_t problems) {
  const Terms& terms = solved.equations.terms;
  const index_t rows = problems * terms.slots;
  if (rows * terms.count > index_t{kNoSlot}) {
    throw_invalid("a gradient through ", rows * terms.count, " terms is beyond the limit of 2^32");
  }
  Links up{backend.allocate<Link>(rows * terms.count), zeros<std::uint32_t>(backend, rows + 1),
           terms.count};
  auto entries = backend.allocate<Entry>(rows * terms.count);
  with_term_count(terms, [&]<class Count>(const Count&) {
    for_each_slot(backend, "geodesic.count_links", terms.grid, region, problems,
                  Enlist<Count>{solved, up.starts.data(), entries.data()}, 16 * terms.count);
    exclusive_scan(backend, up.starts);
    for_each_slot(backend, "geodesic.reverse_links", terms.grid, region, problems,
                  WriteUp<Count>{solved, entries.data(), up.starts.data(), up.links.data()},
                  4 * terms.count);
  });
  return up;
}

}  // namespace

template <class AnyBackend>
Array<Label, 1> find_labels(const AnyBackend& backend, const Solved& solved, const Seeds& seeds,
                            const Region& region, index_t problems) {
  const TiledGrid<>& grid = solved.equations.terms.grid;
  auto votes = zeros<Vote>(backend, problems * grid.slots());
  Links down = links_down(backend, solved, region, problems, votes.data());
  const NewsBoard board(backend, grid, problems);
  const News& news = board.news();
  for_each_slot_unrolled(backend, "geodesic.votes", grid, region, problems,
                         CastVotes{solved, seeds, votes.data(), news}, 4);
  with_small_size<kMaxDimension, 2, 3>(grid.axes(), [&]<class Axes>(const Axes&) {
    sweep(backend, course_of(solved, Sense::kWithFronts, problems),
          Voting<Axes>{grid.as<Axes>(), down.lists(), seeds, solved.values}, news, votes.data());
  });
  auto labels = backend.template allocate<Label>(votes.size());
  const auto keep = [from = votes.data(), to = labels.data()]
      ZONO_ANYWHERE(index_t row) { to[row] = from[row].label; };
  for_each(backend, "geodesic.labels", labels.size(), keep);
  return labels;
}

template <class AnyBackend>
void transport(const AnyBackend& backend, const Solved& solved, Sense sense, const Region& region,
               index_t problems, double* given) {
  const Terms& terms = solved.equations.terms;
  Links links = sense == Sense::kWithFronts ? links_down(backend, solved, region, problems)
                                            : links_up(backend, solved, region, problems);
  const Course course = course_of(solved, sense, problems);
  auto sums = zeros<Split>(backend, problems * terms.slots);
  const NewsBoard board(backend, terms.grid, problems);
  const News& news = board.news();
  report_given(backend, course, region, given, news);
  sweep(backend, course, Transport{links.lists(), given, terms.rates.is_wide() ? 0xFU : 0xFF'FFFFU},
        news, sums.data());
  const auto join = [=, from = sums.data()]
      ZONO_ANYWHERE(index_t row) { given[row] = from[row].value(); };
  for_each_row(backend, "geodesic.join", terms.grid, region, problems, join);
}

ZONO_FOR_THIS_BACKEND(find_labels);
ZONO_FOR_THIS_BACKEND(transport);

}  // namespace zono::geodesic
