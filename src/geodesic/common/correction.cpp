#include "geodesic/correction.hpp"

#include "geodesic/common/slots.hpp"

namespace zono::geodesic {
namespace {

struct Correct {
  static constexpr Registers kRegisters = Registers::kMany;

  Correction correction;
  Raises own;
  RealOutput raises;
  double* values;
  News news;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const Terms& terms = correction.terms;
    const index_t row = site.problem * terms.slots + site.slot;
    if (!grid.contains(site.point) ||
        correction.seeds.medium.is_wall(site.problem, grid.index_of(site.point))) {
      clear(site);
      return;
    }
    const Lines<Axes> lines(grid, correction, site.problem, site.slot, site.point);
    bool lacks_an_end = false;
    ZONO_NO_UNROLL
    for (int term = 0; term < terms.count; ++term) {
      const index_t place = terms.place(site.problem, site.slot, term);
      const Ends ends = terms.ends[place];
      lacks_an_end |= ends.slots[0] == site.slot || ends.slots[1] == site.slot;
      each<2>([&](int side) {
        double raise = 0;
        if (ends.slots[side] != site.slot) {
          const Point offset = terms.offset(grid.axes, place, term, side);
          const auto slots = lines.slots(offset, ends.slots[side], ends.slots[1 - side]);
          raise = own(terms, site.problem, site.slot, term, side) -
                  lines.norm().unit * lines.line(offset, slots).pull(grid.axes());
        }
        raises.store(2 * terms.place_in(site.problem, site.slot, term) + side, raise);
      });
    }
    if (values != nullptr) {
      const double seed = seed_at(grid, site, row, lines);
      plant(site, row, lacks_an_end ? lesser(seed, seed_at_edge(grid, site, lines)) : seed);
    }
  }

  template <class Axes>
  ZONO_INLINE double seed_at(const TiledGrid<Axes>& grid, const Site& site, index_t row,
                             const Lines<Axes>& lines) const {
    const Seeds& seeds = correction.seeds;
    double seed = kUnreached;
    if (lines.label() != kNoLabel) {
      seed = seeds.of_cone(grid, site.problem, source_of(lines.label()), site.point, lines.norm(),
                           lines.way());
    }
    if (seeds.owners != nullptr && seeds.owners[row] != kNoLabel &&
        seeds.owners[row] != lines.label()) {
      seed = lesser(seed,
                    seeds.straight(grid, site.problem, source_of(seeds.owners[row]), site.point));
    }
    return seed;
  }

  template <class Axes>
  ZONO_INLINE double seed_at_edge(const TiledGrid<Axes>& grid, const Site& site,
                                  const Lines<Axes>& lines) const {
    const double penalty = lines.penalty_at_edge();
    return penalty == kUnreached ? penalty
                                 : correction.seeds.straight(grid, site.problem,
                                                             source_of(lines.label()), site.point) +
                                       lines.norm().unit * penalty;
  }

  /// For a wall, or a slot past the grid.
  ZONO_INLINE void clear(const Site& site) const {
    const Terms& terms = correction.terms;
    ZONO_NO_UNROLL
    for (int end = 0; end < 2 * terms.count; ++end) {
      raises.store(2 * terms.place_in(site.problem, site.slot, end / 2) + end % 2, 0);
    }
    plant(site, site.problem * terms.slots + site.slot, kUnreached);
  }

  ZONO_INLINE void plant(const Site& site, index_t row, double seed) const {
    if (values != nullptr) {
      values[row] = seed;
      if (seed != kUnreached) {
        news.report(site.problem, site.slot, seed);
      }
    }
  }
};

/// The same for a cost.
struct CorrectAlongAxes {
  [[maybe_unused]] static constexpr Registers kRegisters = Registers::kFew;

  Correct general;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const Correction& correction = general.correction;
    const Seeds& seeds = correction.seeds;
    const Medium& medium = seeds.medium;
    const index_t first = site.problem * correction.terms.slots;
    const index_t index = grid.index_of(site.point);
    // Much of a band's region lies beyond its limit, where nothing bends.
    const bool is_beyond = !seeds.has_cones && general.values == nullptr &&
                           correction.rough != nullptr &&
                           correction.rough[first + site.slot] == kUnreached;
    if (is_beyond || !grid.contains(site.point) || medium.is_wall(site.problem, index)) {
      general.clear(site);
      return;
    }
    const double unit = medium.spacing * medium.cost(site.problem, index);
    const AxisLines<Axes> around(grid, correction, site, unit);
    // All loads come first, since a GPU starts none while it takes a root.
    std::array<std::array<bool, 2>, Axes::kMost> exists;
    std::array<std::array<Line, 2>, Axes::kMost> lines;
    grid.axes.each([&](int axis) {
      each<2>([&](int side) {
        const LineSlots slots = around.slots(axis, side);
        exists[axis][side] = slots[2] != site.slot;
        lines[axis][side] = around.line(axis, side, slots);
      });
    });
    grid.axes.each([&](int axis) {
      const index_t place = correction.terms.place_in(site.problem, site.slot, axis);
      each<2>([&](int side) {
        general.raises.store(2 * place + side,
                             exists[axis][side] ? -unit * lines[axis][side].pull(grid.axes()) : 0);
      });
    });
    if (general.values != nullptr) {
      const bool is_near = around.is_near_source() ||
                           (seeds.owners != nullptr && seeds.owners[first + site.slot] != kNoLabel);
      general.plant(site, first + site.slot, is_near ? seed_at(grid, site) : kUnreached);
    }
  }

  template <class Axes>
  [[gnu::noinline]] ZONO_HOST_DEVICE double seed_at(const TiledGrid<Axes>& grid, Site site) const {
    const Lines<Axes> lines(grid, general.correction, site.problem, site.slot, site.point);
    return general.seed_at(grid, site, site.problem * general.correction.terms.slots + site.slot,
                           lines);
  }
};

}  // namespace

template <class AnyBackend>
// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes in a template.
void correct(const AnyBackend& backend, const Correction& correction, const Raises& own,
             const Region& region, index_t problems, RealOutput raises, double* values,
             const News& news) {
  const TiledGrid<>& grid = correction.terms.grid;
  const Correct general{correction, own, raises, values, news};
  const CorrectAlongAxes along_axes{general};
  if (!correction.seeds.medium.is_diagonal()) {
    for_each_slot_unrolled(backend, "geodesic.correct", grid, region, problems, general, 64);
  } else if constexpr (std::is_same_v<AnyBackend, CpuBackend>) {
    with_small_size<kMaxDimension, 2, 3>(grid.axes(), [&]<class Axes>(const Axes&) {
      const auto one = [&, exact = grid.as<Axes>()](const Site& site) { along_axes(exact, site); };
      correct_runs(backend, {correction, raises, values, one}, region, problems);
    });
  } else {
    for_each_slot_unrolled(backend, "geodesic.correct_along_axes", grid, region, problems,
                           along_axes, 32);
  }
}

ZONO_FOR_THIS_BACKEND(correct);

}  // namespace zono::geodesic
