#include "geodesic/correction.hpp"

#include "geodesic/common/slots.hpp"

namespace zono::geodesic {
namespace {

struct Correct {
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
      for (int end = 0; end < 2 * terms.count; ++end) {
        raises.store(2 * terms.place_in(site.problem, site.slot, end / 2) + end % 2, 0);
      }
      plant(site, row, kUnreached);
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
      plant(site, row, lacks_an_end ? lesser(seed, seed_at_edge(site, lines)) : seed);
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
      seed = lesser(seed, seeds.straight(site.problem, source_of(seeds.owners[row]), site.point));
    }
    return seed;
  }

  template <class Axes>
  ZONO_INLINE double seed_at_edge(const Site& site, const Lines<Axes>& lines) const {
    const double penalty = lines.penalty_at_edge();
    return penalty == kUnreached
               ? penalty
               : correction.seeds.straight(site.problem, source_of(lines.label()), site.point) +
                     lines.norm().unit * penalty;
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

}  // namespace

template <class AnyBackend>
// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes in a template.
void correct(const AnyBackend& backend, const Correction& correction, const Raises& own,
             const Region& region, index_t problems, RealOutput raises, double* values,
             const News& news) {
  for_each_slot_unrolled(backend, "geodesic.correct", correction.terms.grid, region, problems,
                         Correct{correction, own, raises, values, news}, 64);
}

ZONO_FOR_THIS_BACKEND(correct);

}  // namespace zono::geodesic
