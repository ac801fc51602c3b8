// The tiles within a limit: those in the box that the greatest speed could reach, and of these, if
// the speeds differ widely, the ones that a front of tiles reaches.

#include "geodesic/region.hpp"

#include <algorithm>

#include "core/parallel/group.hpp"
#include "core/parallel/select.hpp"
#include "geodesic/common/slots.hpp"
#include "geodesic/tile_front.hpp"

namespace zono::geodesic {
namespace {

/// The greatest of each, as levels.
struct Bounds {
  /// Of matrices, in points along each axis.
  std::array<Level, kMaxDimension> speeds;
  std::array<Level, kMaxDimension> reaches;

  /// Of the tiles.
  Level pace;
  Level inverted_pace;
  Level inverted_start;
};

ZONO_INLINE Level& pace_at(TileSurvey* tiles, const Site& site) {
  return tiles[site.slot >> TiledGrid<>::kTileBits].pace;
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
  }
};

struct SurveyCost {
  Medium medium;
  TileSurvey* tiles;

  /// The pace at a cost of 1.
  double unit_pace;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const double cost = grid.contains(site.point)
                            ? medium.checked_cost(site.problem, grid.index_of(site.point))
                            : kUnreached;
    raise_together(pace_at(tiles, site), level_of(unit_pace / cost));
  }
};

/// In points along each axis.
struct Extremes {
  Position<> speeds;
  Position<> reaches;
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
                           SurveyCost{medium, tiles, unit_pace}, 4);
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

/// In whole points, and no more than the grid has.
Reach at_least(const TiledGrid<>& grid, const Position<>& points) {
  Reach reach{};
  grid.axes.each([&](int axis) {
    reach.along[axis] = static_cast<std::uint32_t>(
        points[axis] < grid.extents[axis] ? points[axis] + 1 : grid.extents[axis]);
  });
  return reach;
}

/// Marks the tiles within reach of those that are marked.
void dilate(const ThisBackend& backend, const TiledGrid<>& grid, const Reach& reach,
            Array<std::uint32_t, 1>& marks) {
  auto dilated = backend.allocate<std::uint32_t>(marks.size());
  for (int axis = 0; axis < grid.axes(); ++axis) {
    Reach line{};
    line.along[axis] = reach.along[axis];
    const auto look = [=, from = marks.data(), to = dilated.data()] ZONO_ANYWHERE(index_t tile) {
      const Box box = tiles_around(grid, grid.position_of_tile(tile), line);
      to[tile] = 0;
      for (std::uint32_t i = 0; i < box.size() && to[tile] == 0; ++i) {
        to[tile] = from[tile_at(grid, box[i])];
      }
    };
    for_each(backend, "geodesic.dilate", marks.size(), look, 64);
    std::swap(marks, dilated);
  }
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

  Array<std::uint32_t, 1> reached;
  if (extremes.is_uneven) {
    const auto known = to_host(backend, tiles.data(), count);
    if (const auto marks = follow_tile_front(grid, std::span(known.data(), count),
                                             at_least(grid, extremes.reaches), limit)) {
      reached = to_device(backend, *marks);
      dilate(backend, grid, at_least(grid, margin), reached);
    }
  }

  auto boxes = backend.template allocate<std::uint32_t>(count);
  const auto mark = [from = tiles.data(), to = boxes.data()]
      ZONO_ANYWHERE(index_t tile) { to[tile] = from[tile].inverted_start != 0 ? 1 : 0; };
  for_each(backend, "geodesic.marks", count, mark);
  const double time = kHaste * std::max(limit - extremes.start, 0.0);
  dilate(backend, grid, at_least(grid, time * extremes.speeds + margin), boxes);
  const auto is_within = [is_in_box = boxes.data(), is_reached = reached.data()]
      ZONO_ANYWHERE(index_t tile) {
        return is_in_box[tile] != 0 && (is_reached == nullptr || is_reached[tile] != 0);
      };
  return {select(backend, "geodesic.region", count, is_within), extremes.start};
}

ZONO_FOR_THIS_BACKEND(tiles_within);

}  // namespace zono::geodesic
