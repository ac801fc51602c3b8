#pragma once

// The way down from the points at which no term falls.

#include <utility>

#include "core/math/atomics.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/this_backend.hpp"
#include "geodesic/graph.hpp"
#include "geodesic/walls.hpp"

namespace zono::geodesic {

/// A distance by slot, and who lies next to whom.
struct Surroundings {
  TiledGrid<> grid;
  int terms;
  const Ends* ends;
  const bool* is_wall;
  const double* values;

  /// Calls `body(other)` for each neighbour of at most the same value that no wall hides: the
  /// points of the surrounding box, and the ends of the slot's terms.
  template <class Body>
  ZONO_INLINE void for_each_not_higher(Slot slot, const Body& body) const {
    const Point point = grid.point_at(slot);
    Box around;
    grid.axes.each([&](int axis) {
      around.low[axis] = greater(point[axis] - 1, 0);
      around.high[axis] = lesser(point[axis] + 1, grid.extents[axis] - 1);
    });
    for (std::uint32_t i = 0; i < around.size(); ++i) {
      const Point at = around[i];
      if (const Slot other = grid.slot_of(at);
          values[other] <= values[slot] &&
          !touches_wall(grid, is_wall, point, offset_between(point, at))) {
        body(other);
      }
    }
    for (int term = 0; term < terms; ++term) {
      for (const Slot end : ends[place_of_term(slot, term, terms)].slots) {
        if (end != kNoSlot && values[end] <= values[slot]) {
          body(end);
        }
      }
    }
  }
};

/// A breadth-first search from the rims of all plateaus at once.
struct PlateauSearch {
  Surroundings land;
  Slot* downhill;

  /// By slot: the best offer, inverted so that 0 is none. Short steps win, which keeps paths
  /// straight.
  std::uint64_t* offers;

  /// The slots that have had an offer, round by round.
  Slot* queue;
  std::uint32_t* queued;

  ZONO_INLINE void offer(Slot from, Slot to) const {
    if (downhill[from] != kNoSlot || downhill[to] == kNoSlot ||
        land.values[from] != land.values[to]) {
      return;
    }
    const Point step = offset_between(land.grid.point_at(from), land.grid.point_at(to));
    std::uint64_t length = 0;
    land.grid.axes.each([&](int axis) { length += std::abs(step[axis]); });
    if (atomic_max(offers[from], ~(length << 32 | to)) == 0) {
      queue[atomic_add(*queued, 1U)] = from;
    }
  }
};

/// Fills the gaps in `downhill`: with the lowest neighbour if that is lower, and else with the
/// first of the fewest steps over equal values to a point that has one. Waits once for each such
/// step.
inline void cross_plateaus(const ThisBackend& backend, const Surroundings& land, Slot* downhill) {
  const index_t slots = land.grid.slots();
  const index_t cost = index_t{4} << land.grid.axes();
  const auto step_down = [=] ZONO_ANYWHERE(index_t index) {
    const auto slot = static_cast<Slot>(index);
    if (downhill[slot] == kNoSlot && !land.is_wall[slot]) {
      Slot lowest = slot;
      land.for_each_not_higher(slot, [&](Slot other) {
        lowest = land.values[other] < land.values[lowest] ? other : lowest;
      });
      downhill[slot] = lowest == slot ? kNoSlot : lowest;
    }
  };
  for_each(backend, "geodesic.step_down", slots, step_down, cost);

  auto offers = zeros<std::uint64_t>(backend, slots);
  auto queue = backend.allocate<Slot>(slots);
  auto queued = zeros<std::uint32_t>(backend, 1);
  const PlateauSearch search{land, downhill, offers.data(), queue.data(), queued.data()};
  const auto find_rim = [=] ZONO_ANYWHERE(index_t index) {
    const auto slot = static_cast<Slot>(index);
    if (downhill[slot] == kNoSlot && !land.is_wall[slot]) {
      land.for_each_not_higher(slot, [&](Slot other) { search.offer(slot, other); });
    }
  };
  for_each(backend, "geodesic.rims", slots, find_rim, cost);

  index_t begin = 0;
  for (index_t end = fetch(backend, search.queued); begin < end;
       begin = std::exchange(end, fetch(backend, search.queued))) {
    const Slot* const round = search.queue + begin;
    const auto accept = [=] ZONO_ANYWHERE(index_t i) {
      downhill[round[i]] = static_cast<Slot>(~search.offers[round[i]]);
    };
    for_each(backend, "geodesic.accept", end - begin, accept);
    const auto pass_on = [=] ZONO_ANYWHERE(index_t i) {
      land.for_each_not_higher(round[i], [&](Slot other) { search.offer(other, round[i]); });
    };
    for_each(backend, "geodesic.plateaus", end - begin, pass_on, cost);
  }
}

}  // namespace zono::geodesic
