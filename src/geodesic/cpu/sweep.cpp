// Sweeps along links on the CPU. In the order of their distances, a tile's points settle in one
// pass. After that only its inlets need a look: the few that read another tile or a later point.

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "geodesic/cpu/tile_queue.hpp"

namespace zono::geodesic {
namespace {

constexpr int kTileSize = 1 << kCpuTileBits;

/// What a tile keeps from its first visit.
struct Itinerary {
  /// The places of its reached points, in order.
  std::array<std::uint16_t, kTileSize> order;
  int count;

  /// The inlets' places in that order, ascending.
  std::array<std::uint16_t, kTileSize> inlets;
  int inlet_count;
};

/// By buckets of equal width. A few points that share one hardly ever read one another.
void sort_places(const double* distances, double sign, Itinerary& itinerary) {
  constexpr int kMostUnsorted = 8;
  double least = kUnreached;
  double greatest = -kUnreached;
  for (const double distance : std::span(distances, kTileSize)) {
    least = lesser(least, distance);
    greatest = greater(greatest, distance == kUnreached ? greatest : distance);
  }
  const double origin = sign > 0 ? least : greatest;
  const double scale = sign * (kTileSize - 1) / (greatest - least);
  std::array<std::uint16_t, kTileSize> buckets;
  std::array<std::uint16_t, kTileSize + 1> starts{};
  for (int place = 0; place < kTileSize; ++place) {
    const double position = (distances[place] - origin) * scale;
    const int bucket = position < kTileSize ? static_cast<int>(greater(position, 0.0)) : 0;
    buckets[place] = distances[place] == kUnreached ? kTileSize : bucket;
    ++starts[buckets[place]];
  }
  std::inclusive_scan(starts.begin(), starts.end(), starts.begin());
  auto& order = itinerary.order;
  for (int place = 0; place < kTileSize; ++place) {
    order[--starts[buckets[place]]] = place;
  }
  for (int bucket = 0; bucket < kTileSize; ++bucket) {
    if (starts[bucket + 1] - starts[bucket] > kMostUnsorted) {
      std::sort(order.begin() + starts[bucket], order.begin() + starts[bucket + 1],
                [&](int a, int b) { return sign * distances[a] < sign * distances[b]; });
    }
  }
  itinerary.count = starts.back();
}

template <class Rule>
class TileSweep {
 public:
  using Value = typename Rule::Value;

  TileSweep(const Course& course, const Rule& rule, std::uint32_t tile, Value* values,
            Itinerary& itinerary)
      : course_(course),
        rule_(rule),
        first_(index_t{tile} << kCpuTileBits),
        first_slot_(static_cast<Slot>(first_ % course.grid.slots())),
        values_(values + (first_ - first_slot_)),
        itinerary_(itinerary) {}

  void make_first_pass() {
    // The order jumps about too much for the processor to foresee. It drops hints that come in a
    // burst, so they go with other work.
    const LinkLists& lists = rule_.lists;
    for (int place = 0; place < kTileSize; ++place) {
      const index_t row = first_ + place;
      prefetch_point(place);
      prefetch(course_.distances + row);
      if (lists.starts != nullptr) {
        sort_links(lists.links + lists.begin(row), lists.end(row) - lists.begin(row));
      }
    }
    sort_places(course_.distances + first_, course_.sign, itinerary_);
    std::array<bool, kTileSize> is_past{};
    itinerary_.inlet_count = 0;
    for (int i = 0; i < itinerary_.count; ++i) {
      const int place = itinerary_.order[i];
      bool is_inlet = false;
      update(place, [&](Slot slot) {
        is_inlet |= slot - first_slot_ >= kTileSize || !is_past[slot % kTileSize];
      });
      is_past[place] = true;
      itinerary_.inlets[itinerary_.inlet_count] = i;
      itinerary_.inlet_count += is_inlet ? 1 : 0;
    }
  }

  /// For a later visit, by when the tile has left the cache.
  void prefetch_inlets() const {
    for (const int i : std::span(itinerary_.inlets).first(itinerary_.inlet_count)) {
      prefetch_point(itinerary_.order[i]);
    }
  }

  /// Goes on from the first inlet that changes, and tells whether there was one.
  bool make_pass() {
    const auto order = std::span(itinerary_.order).first(itinerary_.count);
    const auto inlets = std::span(itinerary_.inlets).first(itinerary_.inlet_count);
    const auto inlet = std::ranges::find_if(inlets, [&](int i) { return update(order[i]); });
    if (inlet == inlets.end()) {
      return false;
    }
    for (const int place : order.subspan(*inlet + 1)) {
      update(place);
    }
    return true;
  }

  void report(Changes& changes) const {
    add_changes(changes, course_.grid, has_changed_,
                [&](int place) { return course_.sign * course_.distances[first_ + place]; });
  }

 private:
  ZONO_INLINE void prefetch_point(int place) const {
    prefetch(values_ + first_slot_ + place);
    prefetch(rule_.lists.links + rule_.lists.begin(first_ + place));
    if constexpr (requires { rule_.given; }) {
      prefetch(rule_.given + first_ + place);
    }
  }

  ZONO_INLINE bool update(int place) {
    return update(place, [](Slot /*slot*/) {});
  }

  /// Calls `note(slot)` for what it reads.
  template <class Note>
  ZONO_INLINE bool update(int place, const Note& note) {
    const LinkLists& lists = rule_.lists;
    const std::span links(lists.links + lists.begin(first_ + place),
                          lists.links + lists.end(first_ + place));
    Value value = values_[first_slot_ + place];
    const bool has_changed =
        rule_.update(rule_.given_at(first_ + place), value, [&](const auto& body) {
          for (const Link link : links) {
            if (link.weight > 0) {
              note(link.slot);
              body(link.weight, values_[link.slot]);
            }
          }
        });
    if (has_changed) {
      values_[first_slot_ + place] = value;
      has_changed_[place] = true;
    }
    return has_changed;
  }

  const Course& course_;
  const Rule rule_;
  index_t first_;
  Slot first_slot_;

  /// Of the problem.
  Value* values_;

  Itinerary& itinerary_;
  std::array<bool, kTileSize> has_changed_{};
};

}  // namespace

template <class Rule>
void sweep(const CpuBackend& cpu, const Course& course, const Rule& rule, const News& news,
           typename Rule::Value* values) {
  // In a current, a tile is not worth settling before others move.
  const int most_passes = course.takes_turns ? 3 : 16;
  const index_t tiles = course.problems * course.grid.tile_count();
  auto itineraries = cpu.allocate<Itinerary>(tiles);
  auto is_visited = zeros<bool>(cpu, tiles);
  TileQueue(cpu, course, news).drain([&](const Visit& call, Changes& changes) {
    TileSweep tile(course, rule, call.tile, values, itineraries.data()[call.tile]);
    std::exchange(is_visited.data()[call.tile], true) ? tile.prefetch_inlets()
                                                      : tile.make_first_pass();
    int passes = 0;
    while (passes < most_passes && tile.make_pass()) {
      ++passes;
    }
    tile.report(changes);
    return passes < most_passes ? kIdle : call.level;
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
