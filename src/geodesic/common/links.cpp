#include "geodesic/links.hpp"

#include "geodesic/common/slots.hpp"

namespace zono::geodesic {
namespace {

/// Calls `body(link)` for each upwind end of a point that owes its value to the scheme.
template <class Body>
ZONO_INLINE void for_each_upwind(const Solved& solved, const Site& site, const Body& body) {
  const index_t first = site.problem * solved.equations.terms.slots;
  const double slope =
      solved.values[first + site.slot] == kUnreached ? 0 : solved.slope(site.problem, site.slot);
  const Equations& own = solved.of(first + site.slot);
  for (int term = 0; slope > 0 && term < own.terms.count; ++term) {
    const Upwind upwind = upwind_of(own, solved.values + first, site.problem, site.slot, term);
    if (const double weight = upwind.drop * upwind.rate * (upwind.rate / slope); weight > 0) {
      body(Link{weight, upwind.end});
    }
  }
}

struct Links {
  Array<Link, 1> links;
  Array<std::uint32_t, 1> starts;
  int count;

  LinkLists lists() const { return {links.data(), starts.data(), count}; }
};

struct WriteDown {
  Solved solved;
  Link* links;

  ZONO_INLINE void operator()(const TiledGrid<>& /*grid*/, const Site& site) const {
    const Terms& terms = solved.equations.terms;
    const double* values = solved.values + site.problem * terms.slots;
    Link* const own = links + (site.problem * terms.slots + site.slot) * terms.count;
    int count = 0;
    double total = 0;
    for_each_upwind(solved, site, [&](const Link& link) {
      if (values[link.slot] < values[site.slot]) {
        own[count++] = link;
        total += link.weight;
      }
    });
    for (int i = 0; i < terms.count; ++i) {
      own[i] = i < count ? Link{own[i].weight / total, own[i].slot} : Link{0, site.slot};
    }
  }
};

/// Runs twice: to count with null `links`, and to fill each list from its start.
struct WriteUp {
  Solved solved;
  std::uint32_t* counts;
  const std::uint32_t* starts;
  Link* links;

  ZONO_INLINE void operator()(const TiledGrid<>& /*grid*/, const Site& site) const {
    const index_t first = site.problem * solved.equations.terms.slots;
    for_each_upwind(solved, site, [&](const Link& link) {
      const std::uint32_t place = atomic_add(counts[first + link.slot], 1U);
      if (links != nullptr) {
        links[starts[first + link.slot] + place] = {link.weight, site.slot};
      }
    });
  }
};

/// By insertion, since a list is about as long as a stencil.
ZONO_INLINE void sort_links(Link* list, std::uint32_t count) {
  for (std::uint32_t sorted = 1; sorted < count; ++sorted) {
    const Link link = list[sorted];
    const auto goes_before = [&](const Link& other) {
      return link.slot < other.slot || (link.slot == other.slot && link.weight < other.weight);
    };
    std::uint32_t place = sorted;
    for (; place > 0 && goes_before(list[place - 1]); --place) {
      list[place] = list[place - 1];
    }
    list[place] = link;
  }
}

struct CastVotes {
  Solved solved;
  Seeds seeds;
  LinkLists lists;
  Vote* votes;
  News news;

  ZONO_INLINE void operator()(const TiledGrid<>& /*grid*/, const Site& site) const {
    const index_t row = site.problem * solved.equations.terms.slots + site.slot;
    if (solved.values[row] != kUnreached && lists.links[row * lists.count].weight == 0) {
      votes[row] = {seeds.planter(site.problem, row, site.point), 1};
      news.report(site.problem, site.slot, solved.values[row]);
    }
  }
};

struct ReportGiven {
  Course course;
  const double* given;
  News news;

  ZONO_INLINE void operator()(const TiledGrid<>& grid, const Site& site) const {
    if (const index_t row = site.problem * grid.slots() + site.slot; given[row] != 0) {
      news.report(site.problem, site.slot, course.sign * course.distances[row]);
    }
  }
};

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
                 index_t problems) {
  const Terms& terms = solved.equations.terms;
  Links down{backend.allocate<Link>(problems * terms.slots * terms.count), {}, terms.count};
  for_each_slot(backend, "geodesic.links", terms.grid, region, problems,
                WriteDown{solved, down.links.data()}, 16 * terms.count);
  return down;
}

/// Each point's links to the points that have it as an upwind end, in the order of their slots.
Links links_up(const ThisBackend& backend, const Solved& solved, const Region& region,
               index_t problems) {
  const Terms& terms = solved.equations.terms;
  const index_t rows = problems * terms.slots;
  if (rows * terms.count > index_t{kNoSlot}) {
    throw_invalid("a gradient through ", rows * terms.count, " terms is beyond the limit of 2^32");
  }
  Links up{backend.allocate<Link>(rows * terms.count), zeros<std::uint32_t>(backend, rows + 1), 0};
  for_each_slot(backend, "geodesic.count_links", terms.grid, region, problems,
                WriteUp{solved, up.starts.data(), nullptr, nullptr}, 16 * terms.count);
  exclusive_scan(backend, up.starts);
  auto filled = zeros<std::uint32_t>(backend, rows);
  for_each_slot(backend, "geodesic.reverse_links", terms.grid, region, problems,
                WriteUp{solved, filled.data(), up.starts.data(), up.links.data()},
                16 * terms.count);
  const auto order = [starts = up.starts.data(), links = up.links.data()]
      ZONO_ANYWHERE(index_t row) {
        sort_links(links + starts[row], starts[row + 1] - starts[row]);
      };
  for_each(backend, "geodesic.sort_links", rows, order, 8);
  return up;
}

}  // namespace

template <class AnyBackend>
Array<Label, 1> find_labels(const AnyBackend& backend, const Solved& solved, const Seeds& seeds,
                            const Region& region, index_t problems) {
  const TiledGrid<>& grid = solved.equations.terms.grid;
  const Links down = links_down(backend, solved, region, problems);
  auto votes = zeros<Vote>(backend, problems * grid.slots());
  const NewsBoard board(backend, grid, problems);
  const News& news = board.news();
  for_each_slot(backend, "geodesic.votes", grid, region, problems,
                CastVotes{solved, seeds, down.lists(), votes.data(), news}, 4);
  sweep(backend, course_of(solved, Sense::kWithFronts, problems),
        Voting{down.lists(), seeds, solved.values}, news, votes.data());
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
  const Links links = sense == Sense::kWithFronts ? links_down(backend, solved, region, problems)
                                                  : links_up(backend, solved, region, problems);
  const Course course = course_of(solved, sense, problems);
  auto sums = zeros<Split>(backend, problems * terms.slots);
  const NewsBoard board(backend, terms.grid, problems);
  const News& news = board.news();
  for_each_slot(backend, "geodesic.given", terms.grid, region, problems,
                ReportGiven{course, given, news}, 2);
  sweep(backend, course, Transport{links.lists(), given, terms.rates.is_wide()}, news, sums.data());
  const auto join = [=, from = sums.data()]
      ZONO_ANYWHERE(index_t row) { given[row] = from[row].value(); };
  for_each(backend, "geodesic.join", sums.size(), join);
}

ZONO_FOR_THIS_BACKEND(find_labels);
ZONO_FOR_THIS_BACKEND(transport);

}  // namespace zono::geodesic
