// The tiles within a limit: those in the box that the greatest speed could reach, and of these, if
// the speeds differ widely, the ones that a front of tiles reaches.

#include "geodesic/region.hpp"

#include <algorithm>

#include "core/parallel/group.hpp"
#include "geodesic/common/slots.hpp"
#include "geodesic/sources.hpp"
#include "geodesic/tile_front.hpp"

namespace zono::geodesic {
namespace {

/// The greatest of each, as levels.
struct Bounds {
  /// Of matrices, in points along each axis.
  std::array<Level, kMaxDimension> speeds;
  std::array<Level, kMaxDimension> reaches;

  /// The time along a term, off walls.
  Level step;

  /// Of the tiles.
  Level pace;
  Level inverted_pace;
  Level inverted_start;
};

ZONO_INLINE Level& pace_at(TileSurvey* tiles, const Site& site) {
  return tiles[site.slot >> TiledGrid<>::kTileBits].pace;
}

ZONO_INLINE void raise_step(Bounds& bounds, double step) {
  raise_together(bounds.step, level_of(step < kUnreached ? step : 0));
}

/// A move of radius 1 takes at least 1 - |w|, and no term's radius exceeds the root of the trace.
struct SurveyMetric {
  Medium medium;
  Bounds* bounds;
  TileSurvey* tiles;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const Norm<Axes> norm =
        grid.contains(site.point)
            ? medium.checked_norm(grid.axes, site.problem, grid.index_of(site.point))
            : Medium::impassable<Axes>();
    const double longest = std::sqrt(trace_of(norm));
    const Position<Axes> spans = spans_of(grid.axes, norm);
    const double speed = 1 / (norm.unit * (1 - norm.current));
    double pace = 0;
    grid.axes.each([&](int axis) {
      raise_together(bounds->speeds[axis], level_of(spans[axis] * speed));
      raise_together(bounds->reaches[axis], level_of(spans[axis] * longest));
      pace = greater(pace, spans[axis] * speed / grid.side(axis));
    });
    raise_together(pace_at(tiles, site), level_of(pace));
    raise_step(*bounds, norm.unit * longest * (1 + norm.current));
  }
};

struct SurveyCost {
  Medium medium;
  Bounds* bounds;
  TileSurvey* tiles;

  /// The pace at a cost of 1.
  double unit_pace;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const double cost = grid.contains(site.point)
                            ? medium.checked_cost(site.problem, grid.index_of(site.point))
                            : kUnreached;
    raise_together(pace_at(tiles, site), level_of(unit_pace / cost));
    raise_step(*bounds, medium.spacing * cost);
  }
};

/// In points along each axis.
struct Extremes {
  Position<> speeds;
  Position<> reaches;
  double step;
  double start;

  /// Whether following a front of tiles may pay.
  bool is_uneven;
};

Extremes survey(const ThisBackend& backend, const Medium& medium, index_t problems,
                const News& news, TileSurvey* tiles) {
  constexpr double kMostEvenRatio = 4;
  const TiledGrid<>& grid = medium.grid;
  const index_t count = grid.tile_count();
  const Region region{nullptr, medium.is_uniform() ? 1 : count};
  const index_t media = medium.is_shared ? 1 : problems;
  auto found = zeros<Bounds>(backend, 1);
  double unit_pace = 0;
  grid.axes.each([&](int axis) {
    unit_pace = std::max(unit_pace, 1 / (medium.spacing * medium.stretch[axis] * grid.side(axis)));
  });
  if (medium.is_diagonal()) {
    for_each_slot_unrolled(backend, "geodesic.survey_cost", grid, region, media,
                           SurveyCost{medium, found.data(), tiles, unit_pace}, 4);
  } else {
    for_each_slot_unrolled(backend, "geodesic.survey", grid, region, media,
                           SurveyMetric{medium, found.data(), tiles}, 16);
  }
  const auto gather = [=, bounds = found.data()] ZONO_ANYWHERE(index_t i) {
    TileSurvey& tile = tiles[i % count];
    atomic_raise(tile.inverted_start, news.inverted[i]);
    atomic_raise(bounds->inverted_start, news.inverted[i]);
    if (i < region.count) {
      atomic_raise(bounds->pace, tile.pace);
      atomic_raise(bounds->inverted_pace, ~tile.pace);
    }
  };
  for_each(backend, "geodesic.starts", problems * count, gather);

  const Bounds bounds = fetch(backend, found.data());
  const double pace = floor_of(bounds.pace);
  Extremes extremes{
      .speeds = {},
      .reaches = {},
      .step = floor_of(bounds.step),
      .start = bounds.inverted_start == 0 ? kUnreached : floor_of(~bounds.inverted_start),
      .is_uneven = pace > kMostEvenRatio * floor_of(~bounds.inverted_pace)};
  grid.axes.each([&](int axis) {
    extremes.speeds[axis] = medium.is_diagonal()
                                ? pace / unit_pace / (medium.spacing * medium.stretch[axis])
                                : floor_of(bounds.speeds[axis]);
    extremes.reaches[axis] = medium.is_diagonal() ? 1 : floor_of(bounds.reaches[axis]);
  });
  return extremes;
}

}  // namespace

template <class AnyBackend>
Within tiles_within(const AnyBackend& backend, const Medium& medium, index_t problems,
                    const News& news, double limit, int hops) {
  const TiledGrid<>& grid = medium.grid;
  const index_t count = grid.tile_count();
  auto tiles = zeros<TileSurvey>(backend, count);
  const Extremes extremes = survey(backend, medium, problems, news, tiles.data());
  const Position<> margin = static_cast<double>(hops) * extremes.reaches;

  auto starts = backend.template allocate<std::uint32_t>(count);
  const auto mark = [from = tiles.data(), to = starts.data()]
      ZONO_ANYWHERE(index_t tile) { to[tile] = from[tile].inverted_start != 0 ? 1 : 0; };
  for_each(backend, "geodesic.marks", count, mark);
  const double time = kHaste * std::max(limit - extremes.start, 0.0);
  TileMarks marks = dilated(backend, grid, starts, time * extremes.speeds + margin);

  if (extremes.is_uneven) {
    const auto known = to_host(backend, tiles.data(), count);
    if (const auto front = follow_tile_front(grid, std::span(known.data(), count),
                                             at_least(grid, extremes.reaches), limit)) {
      marks = combined(backend, SetOperation::kIntersection, marks,
                       dilated(backend, grid, to_device(backend, *front), margin));
    }
  }
  return {std::move(marks), std::move(starts), extremes.reaches, extremes.step, extremes.start};
}

template <class AnyBackend>
TileMarks tiles_of_edge_seeds(const AnyBackend& backend, const TiledGrid<>& grid,
                              const Within& within) {
  Position<> farthest{};
  grid.axes.each([&](int axis) { farthest[axis] = edge_reach(grid.axes()); });
  TileMarks near = dilated(backend, grid, within.starts, farthest);
  const auto keep = [=, is_near = near.data(), reaches = within.reaches]
      ZONO_ANYWHERE(index_t tile) {
        const Point position = grid.position_of_tile(tile);
        bool is_at_edge = false;
        for (int axis = 0; axis < grid.axes(); ++axis) {
          const int before = position[axis] * grid.side(axis);
          const int after = grid.extents[axis] - before - grid.side(axis);
          is_at_edge |= !grid.is_periodic(axis) && lesser(before, after) <= reaches[axis];
        }
        is_near[tile] &= is_at_edge ? 1 : 0;
      };
  for_each(backend, "geodesic.edges", near.size(), keep, 16);
  return near;
}

template <class AnyBackend>
TileMarks tiles_up_to(const AnyBackend& backend, const TiledGrid<>& grid, const Within& within,
                      const Region& region, const Array<double, 1>& values, double most) {
  const index_t count = grid.tile_count();
  auto marks = backend.template allocate<std::uint32_t>(count);
  backend.copy(within.starts.data(), marks.data(), count * sizeof(std::uint32_t));
  const auto mark = [=, from = values.data(), to = marks.data()] ZONO_ANYWHERE(index_t row) {
    if (from[row] <= most) {
      atomic_raise(to[(row >> TiledGrid<>::kTileBits) % count], 1U);
    }
  };
  for_each_row(backend, "geodesic.reached", grid, region, values.size() / grid.slots(), mark);
  return marks;
}

ZONO_FOR_THIS_BACKEND(tiles_within);
ZONO_FOR_THIS_BACKEND(tiles_of_edge_seeds);
ZONO_FOR_THIS_BACKEND(tiles_up_to);

}  // namespace zono::geodesic
