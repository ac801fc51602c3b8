#include "geodesic/landscape.hpp"

#include <utility>

#include "geodesic/common/slots.hpp"
#include "geodesic/sources.hpp"

namespace zono::geodesic {
namespace {

/// Who lies next to whom.
struct Surroundings {
  Landscape land;
  Terms terms;

  /// Calls `body(offset, value)` for each neighbour of at most the same value that no wall hides:
  /// the points of the surrounding box, and the ends of the slot's terms.
  template <class Body>
  ZONO_INLINE void for_each_not_higher(Slot slot, const Point& point, const Body& body) const {
    const TiledGrid<>& grid = land.grid();
    const double own = land.value(point);
    Box around;
    grid.axes.each([&](int axis) {
      around.low[axis] = point[axis] > 0 || grid.is_periodic(axis) ? -1 : 0;
      around.high[axis] = point[axis] < grid.extents[axis] - 1 || grid.is_periodic(axis) ? 1 : 0;
    });
    for (std::uint32_t i = 0; i < around.size(); ++i) {
      const Point offset = around[i];
      if (const double value = land.value(moved(point, offset));
          value <= own && !touches_wall(grid, land.medium, 0, point, offset)) {
        body(offset, value);
      }
    }
    for (int end = 0; end < 2 * terms.count; ++end) {
      const index_t place = terms.place(0, slot, end / 2);
      const Point offset = terms.offset(grid.axes, place, end / 2, end % 2);
      if (terms.ends[place].slots[end % 2] != slot && land.value(moved(point, offset)) <= own) {
        body(offset, land.value(moved(point, offset)));
      }
    }
  }

  ZONO_INLINE bool is_open(const Point& point) const {
    return land.grid().contains(point) && !land.is_wall(point);
  }
};

/// Writes a slot's flow and its way down. A point that has none asks for its plateau.
struct Slope {
  Surroundings around;
  Raises raises;
  Check bad_distance;
  std::uint64_t* offers;

  /// Of a term, at its lower end.
  struct Drop {
    Point offset;

    /// Of the raised end, and of its value alone.
    double raised;
    double plain;

    /// The central difference where the distance is smooth, and else the upwind one.
    double slope;
  };

  ZONO_INLINE Drop drop_of(const Site& site, int term, const Norm<AnyDimension>& norm) const {
    // Ridges bend down, and a path must choose a side of them. Only barriers bend up sharply.
    constexpr double kSharpestRidge = -0.25;
    constexpr double kSharpestValley = 0.5;
    const Terms& terms = around.terms;
    const index_t place = terms.place(0, site.slot, term);
    std::array<Drop, 2> sides;
    each<2>([&](int side) {
      const Point offset = terms.offset(terms.grid.axes, place, term, side);
      const double plain =
          terms.ends[place].slots[side] == site.slot
              ? -kUnreached
              : around.land.value(site.point) - around.land.value(moved(site.point, offset));
      sides[side] = {offset, plain - raises(terms, 0, site.slot, term, side), plain, 0};
    });
    Drop lower = sides[0].raised >= sides[1].raised ? sides[0] : sides[1];
    const double bend = -(sides[0].raised + sides[1].raised);
    const double length = norm.unit * norm.radius(position_of(lower.offset));
    const bool is_smooth = bend > kSharpestRidge * length && bend < kSharpestValley * length;
    lower.slope = is_smooth ? lower.raised + bend / 2 : greater(lower.raised, 0.0);
    return lower;
  }

  ZONO_INLINE void operator()(const TiledGrid<>& grid, const Site& site) const {
    const Landscape& land = around.land;
    Position<> flow{};
    Point down{};
    if (grid.contains(site.point) && !(land.value(site.point) > -kUnreached)) {
      bad_distance.fail(grid.index_of(site.point));
    } else if (around.is_open(site.point)) {
      const auto norm = land.medium.norm(grid.axes, 0, grid.index_of(site.point));
      double greatest_rise = 0;
      for (int term = 0; term < around.terms.count; ++term) {
        const double rate = around.terms.rates[around.terms.place(0, site.slot, term)];
        const Drop drop = drop_of(site, term, norm);
        // The cap only matters for a field that is no distance, and keeps its flow finite.
        if (const double pull = drop.slope * rate * rate; pull > 0) {
          flow = flow + lesser(pull, 1e280) * position_of(drop.offset);
        }
        if (drop.plain > 0 && drop.raised * rate > greatest_rise) {
          greatest_rise = drop.raised * rate;
          down = drop.offset;
        }
      }
      down = greatest_rise > 0 ? down : lowest_neighbour(site);
    }
    grid.axes.each(
        [&](int axis) { land.flows[index_t{site.slot} * grid.axes() + axis] = flow[axis]; });
    land.downhill[site.slot] = land.code.pack(grid.axes, down);
    offers[site.slot] = 0;
  }

  ZONO_INLINE Point lowest_neighbour(const Site& site) const {
    const Landscape& land = around.land;
    Point down{};
    const double own = land.value(site.point);
    double lowest = own;
    around.for_each_not_higher(site.slot, site.point, [&](const Point& offset, double value) {
      down = value < lowest ? offset : down;
      lowest = lesser(value, lowest);
    });
    if (lowest < own) {
      return down;
    }
    around.for_each_not_higher(site.slot, site.point, [&](const Point& offset, double /*value*/) {
      land.require(land.grid().find(moved(site.point, offset)));
    });
    if (own == 0) {
      return down;
    }
    const TiledGrid<>& grid = land.grid();
    const auto norm = land.medium.norm(grid.axes, 0, grid.index_of(site.point));
    const auto from_edge = [&](int /*axis*/) { return edge_reach(grid.axes()); };
    down = way_to_planter(site.point, seed_box(grid, norm, site.point));
    return land.code.pack(grid.axes, down) == 0 && has_end_outside(site)
               ? way_to_planter(site.point, box_around(grid, site.point, from_edge))
               : down;
  }

  ZONO_INLINE bool has_end_outside(const Site& site) const {
    const Terms& terms = around.terms;
    bool has_one = false;
    for (int end = 0; end < 2 * terms.count && terms.offsets != nullptr; ++end) {
      const Point offset =
          terms.offset(terms.grid.axes, terms.place(0, site.slot, end / 2), end / 2, end % 2);
      has_one |= terms.grid.find(moved(site.point, offset)) == kNoSlot;
    }
    return has_one;
  }

  /// A seed may lie below all its neighbours. Then the straight way from its source explains its
  /// value, which that from no lower point does for a source.
  [[gnu::noinline]] ZONO_HOST_DEVICE Point way_to_planter(Point point, Box box) const {
    constexpr double kNearlyAll = 0.999;
    const Medium& medium = around.land.medium;
    const double own = around.land.value(point);
    double lowest = own;
    Point down{};
    for (std::uint32_t i = 0; i < box.size(); ++i) {
      const double value = around.land.value(moved(point, box[i]));
      if (value < lowest && own - value > kNearlyAll * straight_time(medium.grid, medium, 0, point,
                                                                     -1.0 * position_of(box[i]))) {
        lowest = value;
        down = box[i];
      }
    }
    return down;
  }
};

/// A breadth-first search from the rims of the new plateaus, all at once.
struct PlateauSearch {
  /// The bits of an offer that hold its packed offset.
  static constexpr int kOffsetBits = 48;

  Surroundings around;

  /// By slot: the best offer, inverted so that 0 is none. Short steps win, which keeps paths
  /// straight.
  std::uint64_t* offers;

  /// The slots that have had an offer, round by round.
  Slot* queue;
  std::uint32_t* queued;

  ZONO_INLINE void offer(const Point& from, const Point& step) const {
    const Landscape& land = around.land;
    const Slot slot = land.grid().find(from);
    const Slot next = land.grid().find(moved(from, step));
    if (land.stage(slot) != Landscape::kRequested || land.downhill[slot] != 0 ||
        land.downhill[next] == 0 || land.value(from) != land.value(moved(from, step))) {
      return;
    }
    std::uint64_t length = 0;
    land.grid().axes.each([&](int axis) { length += std::abs(step[axis]); });
    const std::uint64_t key = lesser<std::uint64_t>(length, 0x7FFF) << kOffsetBits |
                              land.code.pack(land.grid().axes, step) >> (64 - kOffsetBits);
    if (atomic_max(offers[slot], ~key) == 0) {
      queue[atomic_add(*queued, 1U)] = slot;
    }
  }

  /// Finds the rims.
  ZONO_INLINE void operator()(const TiledGrid<>& /*grid*/, const Site& site) const {
    if (around.land.downhill[site.slot] == 0 && around.is_open(site.point)) {
      around.for_each_not_higher(site.slot, site.point, [&](const Point& offset, double value) {
        if (value == around.land.value(site.point)) {
          offer(site.point, offset);
        }
      });
    }
  }
};

void cross_plateaus(const ThisBackend& backend, const Surroundings& around, const Region& region,
                    std::uint64_t* offers) {
  const TiledGrid<>& grid = around.land.grid();
  const index_t cost = index_t{4} << grid.axes();
  auto queue = backend.allocate<Slot>(region.count << grid.tile_bits());
  auto queued = zeros<std::uint32_t>(backend, 1);
  const PlateauSearch search{around, offers, queue.data(), queued.data()};
  for_each_slot(backend, "geodesic.rims", grid, region, 1, search, 2);

  index_t begin = 0;
  for (index_t end = fetch(backend, search.queued); begin < end;
       begin = std::exchange(end, fetch(backend, search.queued))) {
    const Slot* const round = search.queue + begin;
    const auto accept = [=, downhill = around.land.downhill] ZONO_ANYWHERE(index_t i) {
      downhill[round[i]] = ~offers[round[i]] << (64 - PlateauSearch::kOffsetBits);
    };
    for_each(backend, "geodesic.accept", end - begin, accept);
    const auto pass_on = [=] ZONO_ANYWHERE(index_t i) {
      const Point point = search.around.land.grid().point_at(round[i]);
      search.around.for_each_not_higher(round[i], point,
                                        [&](const Point& offset, double /*value*/) {
                                          search.offer(moved(point, offset), moved({}, offset, -1));
                                        });
    };
    for_each(backend, "geodesic.plateaus", end - begin, pass_on, cost);
  }
}

void mark_known(const ThisBackend& backend, const Region& region, std::uint32_t* stages) {
  const auto mark = [=] ZONO_ANYWHERE(index_t i) { stages[region.tiles[i]] = Landscape::kKnown; };
  for_each(backend, "geodesic.known", region.count, mark);
}

}  // namespace

template <class AnyBackend>
Surveyor<AnyBackend>::Surveyor(const AnyBackend& backend, const Medium& medium,
                               const Check& bad_distance)
    : backend_(backend),
      bad_distance_(bad_distance),
      graph_(allocate_graph(
          backend, medium,
          {.media = 1, .is_wide = medium.distance.is_wide(), .keeps_offsets = true})),
      flows_(backend.template allocate<double>(medium.grid.slots() * medium.grid.axes())),
      downhill_(backend.template allocate<std::uint64_t>(medium.grid.slots())),
      offers_(backend.template allocate<std::uint64_t>(medium.grid.slots())),
      stages_(zeros<std::uint32_t>(backend, medium.grid.tile_count())),
      requests_(backend.template allocate<std::uint32_t>(medium.grid.tile_count())),
      request_count_(zeros<std::uint32_t>(backend, 1)),
      land_{medium,         graph_.code,      flows_.data(),        downhill_.data(),
            stages_.data(), requests_.data(), request_count_.data()} {}

template <class AnyBackend>
void Surveyor<AnyBackend>::serve_requests() {
  const Surroundings around{land_, graph_.terms()};
  const index_t first = served_;
  for (index_t end = fetch(backend_, request_count_.data()); served_ < end;
       served_ = std::exchange(end, fetch(backend_, request_count_.data()))) {
    const Region layer{requests_.data() + served_, end - served_};
    add_terms(backend_, land_.medium, layer, graph_);
    for_each_slot(backend_, "geodesic.slopes", land_.grid(), layer, 1,
                  Slope{around, {graph_.raises.data()}, bad_distance_, offers_.data()},
                  32 * graph_.count);
  }
  if (const Region fresh{requests_.data() + first, served_ - first}; fresh.count > 0) {
    cross_plateaus(backend_, around, fresh, offers_.data());
    mark_known(backend_, fresh, stages_.data());
  }
}

template class Surveyor<ThisBackend>;

}  // namespace zono::geodesic
