// Sweeps along links on the CPU. In the order of their distances, a tile's points settle in one
// pass, but for the few that lean on a higher one.

#include <algorithm>
#include <bitset>
#include <span>
#include <utility>

#include "geodesic/cpu/tile_queue.hpp"

namespace zono::geodesic {
namespace {

constexpr int kTileSize = 1 << kCpuTileBits;

/// Writes the places of a tile's reached points, in order, and returns their number.
int sort_places(const double* distances, double sign, std::uint16_t* order) {
  std::array<std::pair<double, std::uint16_t>, kTileSize> keyed;
  int count = 0;
  for (int place = 0; place < kTileSize; ++place) {
    keyed[count] = {sign * distances[place], place};
    count += distances[place] != kUnreached ? 1 : 0;
  }
  std::sort(keyed.begin(), keyed.begin() + count,
            [](const auto& a, const auto& b) { return a.first < b.first; });
  std::transform(keyed.begin(), keyed.begin() + count, order,
                 [](const auto& entry) { return entry.second; });
  return count;
}

template <class Rule, class Value>
bool update(const Rule& rule, index_t row, const Value* of_problem, Value& stored) {
  const auto each_link = [&](const auto& body) {
    for (index_t i = rule.lists.begin(row); i < rule.lists.end(row); ++i) {
      if (const Link link = rule.lists.links[i]; link.weight > 0) {
        body(link.weight, of_problem[link.slot]);
      }
    }
  };
  Value value = stored;
  const bool has_changed = rule.update(rule.given_at(row), value, each_link);
  if (has_changed) {
    stored = value;
  }
  return has_changed;
}

}  // namespace

template <class Rule>
void sweep(const CpuBackend& cpu, const Course& course, const Rule& rule, const News& news,
           typename Rule::Value* values) {
  constexpr int kMostPasses = 16;
  const index_t slots = course.grid.slots();
  auto orders = cpu.allocate<std::uint16_t>(course.problems * slots);
  std::vector<int> counts(course.problems * course.grid.tile_count(), -1);
  TileQueue(cpu, course, news).drain([&](const Visit& call, Changes& changes) {
    const std::uint32_t tile = call.tile;
    const index_t first = index_t{tile} << kCpuTileBits;
    std::uint16_t* const order = orders.data() + first;
    if (counts[tile] < 0) {
      counts[tile] = sort_places(course.distances + first, course.sign, order);
    }
    const auto* const of_problem = values + first / slots * slots;
    std::bitset<kTileSize> has_changed;
    bool any_has = true;
    for (int passes = 0; any_has && passes < kMostPasses; ++passes) {
      any_has = false;
      for (const int place : std::span(order, counts[tile])) {
        if (update(rule, first + place, of_problem, values[first + place])) {
          has_changed[place] = any_has = true;
        }
      }
    }
    for (int place = 0; place < kTileSize; ++place) {
      if (has_changed[place]) {
        add_change(changes, course.grid, place,
                   level_of(course.sign * course.distances[first + place]));
      }
    }
    return any_has ? call.level : kIdle;
  });
}

template void sweep(const CpuBackend&, const Course&, const Voting<SmallSize<2, true>>&,
                    const News&, Vote*);
template void sweep(const CpuBackend&, const Course&, const Voting<SmallSize<3, true>>&,
                    const News&, Vote*);
template void sweep(const CpuBackend&, const Course&, const Voting<AnyDimension>&, const News&,
                    Vote*);
template void sweep(const CpuBackend&, const Course&, const Transport&, const News&, Split*);

}  // namespace zono::geodesic
