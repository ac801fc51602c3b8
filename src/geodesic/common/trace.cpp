#include "geodesic/trace.hpp"

#include <algorithm>

#include "core/math/atomics.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/this_backend.hpp"
#include "geodesic/common/plateaus.hpp"
#include "geodesic/walker.hpp"

namespace zono::geodesic {
namespace {

/// Writes a slot's flow, and the end of its steepest term or `kNoSlot`.
struct Slope {
  TiledGrid<> grid;
  int terms;
  const Ends* ends;
  Reals rates;
  const double* values;
  double* flows;
  Slot* steepest;

  ZONO_INLINE double drop(Slot from, Slot to) const {
    return to == kNoSlot ? 0 : values[from] - values[to];
  }

  ZONO_INLINE void operator()(index_t index) const {
    const auto slot = static_cast<Slot>(index);
    const Point point = grid.point_at(slot);
    Position flow{};
    double greatest_rise = 0;
    steepest[slot] = kNoSlot;
    for (int term = 0; term < terms; ++term) {
      const index_t place = place_of_term(slot, term, terms);
      const auto [forward, backward] = ends[place].slots;
      const Slot lower = drop(slot, forward) >= drop(slot, backward) ? forward : backward;
      const double rise = drop(slot, lower) * rates[place];
      if (!(rise > 0)) {
        continue;
      }
      // The cap only matters for a field that is no distance, and keeps its flow finite.
      const double pull = lesser(rise * rates[place], 1e280);
      const Point end = grid.point_at(lower);
      grid.axes.each([&](int axis) { flow[axis] += pull * (end[axis] - point[axis]); });
      if (rise > greatest_rise) {
        greatest_rise = rise;
        steepest[slot] = lower;
      }
    }
    grid.axes.each([&](int axis) { flows[index * grid.axes() + axis] = flow[axis]; });
  }
};

/// The paths are walked twice: to count their points, with null `starts`, and to write them.
struct Trails {
  RealOutput points;
  const index_t* starts;

  ZONO_INLINE Trail operator[](index_t tip) const {
    return starts == nullptr ? Trail{points, 0, 0}
                             : Trail{points, starts[tip], starts[tip + 1] - starts[tip]};
  }
};

void walk(const ThisBackend& backend, const Landscape& land, const Input<double>& tips,
          const Trails& trails, Array<Walker, 1>& walkers) {
  const auto start = [=, out = walkers.data()] ZONO_ANYWHERE(index_t tip) {
    Position position{};
    land.grid.axes.each([&](int axis) {
      const index_t entry = tip * land.grid.axes() + axis;
      if (tips.data[entry] >= 0 && tips.data[entry] <= land.grid.extents[axis] - 1) {
        position[axis] = tips.data[entry];
      } else {
        tips.check.fail(entry);
      }
    });
    out[tip] = Walker(land, position, trails[tip]);
  };
  for_each(backend, "geodesic.tips", walkers.size(), start, 16);

  // Stages are bounded, so that a long path can be interrupted.
  const index_t legs =
      std::clamp<index_t>((index_t{1} << 26 >> land.grid.axes()) / (walkers.size() + 1), 1, 1024);
  for (bool any_walks = true; any_walks;) {
    auto flag = zeros<std::uint32_t>(backend, 1);
    const auto advance = [=, all = walkers.data(), walks = flag.data()] ZONO_ANYWHERE(index_t tip) {
      Walker walker = all[tip];
      for (index_t leg = 0; leg < legs && !walker.has_arrived(); ++leg) {
        walker.take_leg(land, trails[tip]);
      }
      all[tip] = walker;
      if (!walker.has_arrived()) {
        atomic_raise(*walks, 1U);
      }
    };
    for_each(backend, "geodesic.walk", walkers.size(), advance, 64 * legs);
    any_walks = fetch(backend, flag.data()) != 0;
  }
}

}  // namespace

template <class AnyBackend, Real T>
Paths<T> trace(const AnyBackend& backend, const Graph<T>& graph, const bool* is_wall,
               const double* values, const Input<double>& tips, index_t count) {
  const TiledGrid<>& grid = graph.grid;
  auto flows = backend.template allocate<double>(grid.slots() * grid.axes());
  auto downhill = backend.template allocate<Slot>(grid.slots());
  const Slope slope{grid,   graph.terms,  graph.ends.data(), graph.rates.data(),
                    values, flows.data(), downhill.data()};
  for_each(backend, "geodesic.slopes", grid.slots(), slope, 16 * graph.terms);
  cross_plateaus(backend, {grid, graph.terms, graph.ends.data(), is_wall, values}, downhill.data());
  const Landscape land{grid, is_wall, values, flows.data(), downhill.data()};

  Paths<T> paths;
  auto walkers = backend.template allocate<Walker>(count);
  walk(backend, land, tips, {paths.points.data(), nullptr}, walkers);
  auto counted = to_host(backend, walkers.data(), count);
  paths.starts = {0};
  for (const Walker& walker : counted.span()) {
    paths.starts.push_back(paths.starts.back() + walker.count());
  }

  paths.points = Array<T, 2>(backend.context(), {paths.starts.back(), grid.axes()});
  const auto starts = to_device(backend, paths.starts);
  walk(backend, land, tips, {paths.points.data(), starts.data()}, walkers);
  return paths;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(trace);

}  // namespace zono::geodesic
