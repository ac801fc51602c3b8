#include "geodesic/sources.hpp"

#include "core/call/call.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::geodesic {
namespace {

/// Calls `body(problem, source, value)` for each source that is not absent.
template <class Body>
struct PresentSources {
  Medium medium;
  SourceList sources;
  Body body;

  ZONO_INLINE void operator()(index_t item) const {
    if (sources.mask != nullptr && !sources.mask[sources.row(medium, 0, item)]) {
      return;
    }
    const index_t problem = item / sources.count;
    const index_t source = item - problem * sources.count;
    if (const double value = sources.value(medium, problem, source); value != kUnreached) {
      body(medium, sources, problem, source, value);
    }
  }
};

template <class Body>
void for_each_source(const ThisBackend& backend, const char* name, const Medium& medium,
                     const SourceList& sources, index_t problems, const Body& body) {
  for_each(backend, name, problems * sources.count, PresentSources<Body>{medium, sources, body},
           sources.mask != nullptr ? 2 : 256);
}

struct CheckSource {
  News news;

  ZONO_INLINE void operator()(const Medium& medium, const SourceList& sources, index_t problem,
                              index_t source, double value) const {
    const TiledGrid<>& grid = medium.grid;
    const index_t row = sources.row(medium, problem, source);
    if (!std::isfinite(value)) {
      sources.bad_value.fail(sources.value_strides(medium.first_problem + problem, source));
      return;
    }
    Position<> position = sources.position(grid, medium, problem, source);
    if ((sources.positions != nullptr &&
         !grid.read(sources.positions, row, sources.outside, position)) ||
        (sources.indices != nullptr &&
         !grid.read(sources.indices, row, sources.outside, position))) {
      return;
    }
    const Point point = grid.wrapped(nearest_to(position));
    if (medium.is_wall(problem, grid.index_of(point))) {
      sources.on_wall.fail(row);
    }
    news.report(problem, grid.slot_of(point), value);
  }
};

/// Runs twice: to find the lowest seed of each corner, and then who planted it.
struct PlantCorners {
  Seeds seeds;
  double* values;
  Label* owners;
  News news;

  ZONO_INLINE void operator()(const Medium& medium, const SourceList& sources, index_t problem,
                              index_t source, double value) const {
    const TiledGrid<>& grid = medium.grid;
    const Position<> position = sources.position(grid, medium, problem, source);
    Box cell;
    grid.axes.each([&](int axis) {
      cell.low[axis] = static_cast<std::int32_t>(std::floor(position[axis]));
      cell.high[axis] = static_cast<std::int32_t>(std::ceil(position[axis]));
    });
    for (std::uint32_t corner = 0; corner < cell.size(); ++corner) {
      const Point point = grid.wrapped(cell[corner]);
      const Slot slot = grid.slot_of(point);
      const index_t row = problem * grid.slots() + slot;
      const double seed =
          cell.size() == 1 ? value : seeds.straight(seeds.medium.grid, problem, source, point);
      if (seed != kUnreached && owners == nullptr) {
        atomic_min(values[row], seed);
        news.report(problem, slot, seed);
      } else if (seed != kUnreached && seed == values[row]) {
        atomic_max(owners[row], label_of(source));
      }
    }
  }
};

}  // namespace

template <class AnyBackend>
void check_sources(const AnyBackend& backend, const Medium& medium, const SourceList& sources,
                   index_t problems, const News& news) {
  for_each_source(backend, "geodesic.sources", medium, sources, problems, CheckSource{news});
}

template <class AnyBackend>
// NOLINTBEGIN(readability-non-const-parameter): it misses the writes in a template.
void plant_corners(const AnyBackend& backend, const Seeds& seeds, index_t problems, double* values,
                   Label* owners, const News& news) {
  // NOLINTEND(readability-non-const-parameter)
  for (Label* const claimed : {static_cast<Label*>(nullptr), owners}) {
    for_each_source(backend, "geodesic.corners", seeds.medium, seeds.sources, problems,
                    PlantCorners{seeds, values, claimed, news});
  }
}

template <class AnyBackend>
void keep_unbeaten(const AnyBackend& backend, const Seeds& seeds, const Array<double, 1>& given,
                   double* arrivals) {
  const auto keep = [=, starts = given.data(), slots = seeds.medium.grid.slots()]
      ZONO_ANYWHERE(index_t row) {
        const Label owner = seeds.owners[row];
        const bool is_beaten =
            owner != kNoLabel &&
            arrivals[row] < seeds.sources.value(seeds.medium, row / slots, source_of(owner));
        arrivals[row] = is_beaten ? kUnreached : starts[row];
      };
  for_each(backend, "geodesic.unbeaten", given.size(), keep);
}

template <class AnyBackend>
bool restore_sources(const AnyBackend& backend, const Array<double, 1>& given, const double* values,
                     double* starts) {
  const Call fallen(backend);
  const auto restore = [=, seeds = given.data(), check = fallen.finding()]
      ZONO_ANYWHERE(index_t row) {
        if (seeds[row] < values[row]) {
          starts[row] = seeds[row];
          check.fail(0);
        }
      };
  for_each(backend, "geodesic.restore", given.size(), restore);
  return fallen.first_failure().has_value();
}

template <class AnyBackend>
void disown(const AnyBackend& backend, const Array<bool, 1>& flags, Label* owners) {
  const auto clear = [=, is_flagged = flags.data()]
      ZONO_ANYWHERE(index_t row) { owners[row] = is_flagged[row] ? kNoLabel : owners[row]; };
  for_each(backend, "geodesic.disown", flags.size(), clear);
}

ZONO_FOR_THIS_BACKEND(disown);
ZONO_FOR_THIS_BACKEND(check_sources);
ZONO_FOR_THIS_BACKEND(plant_corners);
ZONO_FOR_THIS_BACKEND(keep_unbeaten);
ZONO_FOR_THIS_BACKEND(restore_sources);

}  // namespace zono::geodesic
