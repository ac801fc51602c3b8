#include "geodesic/trace.hpp"

#include <algorithm>

#include "core/parallel/this_backend.hpp"
#include "geodesic/walker.hpp"

namespace zono::geodesic {
namespace {

/// The paths are walked to count their points, with null `starts`, and then to write them.
struct Trails {
  RealOutput points;
  const index_t* starts = nullptr;

  ZONO_INLINE Trail operator[](index_t tip) const {
    return starts == nullptr ? Trail{points, 0, 0}
                             : Trail{points, starts[tip], starts[tip + 1] - starts[tip]};
  }
};

void walk(const Call<ThisBackend>& call, Surveyor<ThisBackend>& surveyor, const Input<double>& tips,
          const Position<>* goals, const Trails& trails, Array<Walker, 1>& walkers) {
  const ThisBackend& backend = call.backend();
  const Landscape& land = surveyor.landscape();
  const auto start = [=, out = walkers.data()] ZONO_ANYWHERE(index_t tip) {
    Position<> position;
    const bool is_inside = land.grid().read(tips.data, tip, tips.check, position);
    out[tip] = Walker(land, is_inside ? position : Position<>{},
                      goals == nullptr ? nullptr : goals + tip, trails[tip]);
  };
  for_each(backend, "geodesic.tips", walkers.size(), start, 16);

  // Stages are bounded, so that a long path can be interrupted.
  const index_t legs =
      std::clamp<index_t>((index_t{1} << 26 >> land.grid().axes()) / (walkers.size() + 1), 1, 1024);
  while (true) {
    const Call stage(backend);
    const auto advance = [=, all = walkers.data(), walks = stage.finding()]
        ZONO_ANYWHERE(index_t tip) {
          Walker walker = all[tip];
          for (index_t leg = 0;
               leg < legs && !walker.has_arrived() && walker.take_leg(land, trails[tip]); ++leg) {
          }
          all[tip] = walker;
          if (!walker.has_arrived()) {
            walks.fail(0);
          }
        };
    for_each(backend, "geodesic.walk", walkers.size(), advance, 64 * legs);
    if (!stage.first_failure()) {
      return;
    }
    surveyor.serve_requests();
    call.raise_failure();
  }
}

/// The source that may have planted a seed of this `value` where a way down ends; or -1.
ZONO_INLINE index_t source_near(const Seeds& seeds, const Point& end, double value) {
  const TiledGrid<>& grid = seeds.medium.grid;
  const SourceList& sources = seeds.sources;
  if (sources.mask != nullptr && sources.mask[grid.index_of(end)]) {
    return grid.index_of(end);
  }
  const auto norm = seeds.medium.norm(grid.axes, 0, grid.index_of(end));
  index_t nearest = -1;
  double least = kUnreached;
  for (index_t source = 0; source < sources.count && least > 0; ++source) {
    if (sources.value(seeds.medium, 0, source) != kUnreached) {
      const Position<> way = sources.way_to(grid, seeds.medium, 0, source, end);
      double seed = seeds.of_cone(grid, 0, source, end, norm, way);
      if (seed == kUnreached && is_within(way, edge_reach(grid.axes()))) {
        const double straight = seeds.straight(seeds.medium.grid, 0, source, end);
        seed = straight <= value + 1e-6 * std::abs(value) ? straight : seed;
      }
      nearest = seed < least ? source : nearest;
      least = lesser(seed, least);
    }
  }
  return nearest;
}

/// The image of its source on which each path is to end.
Array<Position<>, 1> find_goals(const ThisBackend& backend, const Landscape& land,
                                const Check& astray, const SourceList& sources,
                                const Array<Walker, 1>& walkers) {
  auto goals = backend.allocate<Position<>>(walkers.size());
  const auto find = [=, all = walkers.data(), out = goals.data()] ZONO_ANYWHERE(index_t tip) {
    const TiledGrid<>& grid = land.grid();
    const Position<> end = position_of(all[tip].anchor());
    out[tip] = end;
    if (all[tip].count() == 0) {
      return;
    }
    const Point last = grid.wrapped(all[tip].anchor());
    index_t source = source_near({land.medium, sources}, last, land.value(last));
    if (source < 0 && all[tip].may_be_at_limit(land)) {
      source = source_near({land.medium.without_distance(), sources}, last, land.value(last));
    }
    if (source < 0) {
      astray.fail(tip);
      return;
    }
    const Position<> position = sources.position(grid, land.medium, 0, source);
    const Point periods = nearest_to(end - position - grid.shortest(end - position));
    out[tip] = position + position_of(periods);
  };
  for_each(backend, "geodesic.goals", walkers.size(), find,
           sources.mask != nullptr ? 16 : 16 * sources.count);
  return goals;
}

}  // namespace

template <class AnyBackend, Real T>
Paths<T> trace(const Call<AnyBackend>& call, const Journey& journey) {
  const AnyBackend& backend = call.backend();
  const TiledGrid<>& grid = journey.medium.grid;
  if (journey.sources && journey.sources->mask == nullptr) {
    check_sources(backend, journey.medium, *journey.sources, 1, NewsBoard(backend, grid, 1).news());
  }
  Surveyor surveyor(backend, journey.medium, journey.bad_distance);
  auto walkers = backend.template allocate<Walker>(journey.count);
  walk(call, surveyor, journey.tips, nullptr, {}, walkers);
  call.raise_failure();
  Array<Position<>, 1> goals;
  if (journey.sources) {
    goals = find_goals(backend, surveyor.landscape(), journey.astray, *journey.sources, walkers);
    call.raise_failure();
    walk(call, surveyor, journey.tips, goals.data(), {}, walkers);
  }

  Paths<T> paths{{}, {0}};
  auto counted = to_host(backend, walkers.data(), journey.count);
  for (const Walker& walker : counted.span()) {
    paths.starts.push_back(paths.starts.back() + walker.count());
  }
  paths.points = Array<T, 2>(backend.context(), {paths.starts.back(), grid.axes()});
  const auto starts = to_device(backend, paths.starts);
  walk(call, surveyor, journey.tips, goals.data(), {paths.points.data(), starts.data()}, walkers);
  return paths;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(trace);

}  // namespace zono::geodesic
