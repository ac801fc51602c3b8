#include "geodesic/pockets.hpp"

#include "geodesic/common/slots.hpp"

namespace zono::geodesic {
namespace {

struct FlagUnreached {
  Medium medium;
  const double* values;
  bool* flags;
  News news;
  Check found;

  template <class Axes>
  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const index_t row = site.problem * grid.slots() + site.slot;
    if (values[row] == kUnreached && grid.contains(site.point) &&
        !medium.is_wall(site.problem, grid.index_of(site.point))) {
      flags[row] = true;
      if (atomic_read(news.at(site.problem, site.slot)) == 0) {
        news.report(site.problem, site.slot, 0);
        found.fail(0);
      }
    }
  }
};

/// Whether `holds(row)` for any slot of the region.
template <class Predicate>
bool any_row(const ThisBackend& backend, const Fronts& fronts, const Predicate& holds) {
  const Call search(backend);
  const auto look = [=, found = search.finding()] ZONO_ANYWHERE(index_t row) {
    if (holds(row)) {
      found.fail(0);
    }
  };
  for_each_row(backend, "geodesic.pockets", fronts.graph->grid, fronts.region(), fronts.problems,
               look);
  return search.first_failure().has_value();
}

/// Whether a point that steps have reached within the limit is finite in `values` too.
bool has_any_stepped(const ThisBackend& backend, const Fronts& fronts, double limit,
                     const double* values) {
  const auto holds = [=, is_stepped = fronts.is_stepped.data(), distances = fronts.values.data()]
      ZONO_ANYWHERE(index_t row) {
        return is_stepped[row] && distances[row] <= limit && values[row] != kUnreached;
      };
  return any_row(backend, fronts, holds);
}

/// Whether the scheme has reached a point that one outside the region may have as an end.
bool reaches_rim(const ThisBackend& backend, const Fronts& fronts, const TileMarks& marks,
                 const Position<>& reaches) {
  auto outside = backend.allocate<std::uint32_t>(fronts.tile_count);
  const auto invert = [from = marks.data(), to = outside.data()]
      ZONO_ANYWHERE(index_t tile) { to[tile] = 1 - from[tile]; };
  for_each(backend, "geodesic.outside", outside.size(), invert);
  const TileMarks rim = dilated(backend, fronts.graph->grid, outside, reaches);
  const auto holds = [is_stepped = fronts.is_stepped.data(), values = fronts.values.data(),
                      is_rim = rim.data(), tiles = fronts.tile_count] ZONO_ANYWHERE(index_t row) {
    return !is_stepped[row] && values[row] != kUnreached &&
           is_rim[(row >> TiledGrid<>::kTileBits) % tiles] != 0;
  };
  return any_row(backend, fronts, holds);
}

bool may_lack_seeds(const ThisBackend& backend, const Setting& setting, const Within& within,
                    const TileMarks& marks) {
  if (!setting.has_edge_seeds()) {
    return false;
  }
  const TileMarks seeded = tiles_of_edge_seeds(backend, setting.medium.grid, within);
  return list_marked(backend, combined(backend, SetOperation::kDifference, seeded, marks)).size() >
         0;
}

/// Solves the scheme in the pockets from all that is not in one. It leaves infinity in those that
/// no chain of ends leads out of.
Array<double, 1> flood_pockets(const ThisBackend& backend, const Fronts& fronts) {
  const Terms terms = fronts.graph->terms();
  auto values = zeros<double>(backend, fronts.values.size());
  const NewsBoard board(backend, terms.grid, fronts.problems);
  const auto drain = [is_stepped = fronts.is_stepped.data(), out = values.data(),
                      news = board.news()] ZONO_ANYWHERE(index_t row) {
    if (is_stepped[row]) {
      out[row] = kUnreached;
      atomic_raise(news.inverted[row >> TiledGrid<>::kTileBits], ~level_of(0));
    }
  };
  for_each_row(backend, "geodesic.drain", terms.grid, fronts.region(), fronts.problems, drain);
  solve(backend, {.terms = terms, .raises = {}, .is_free = fronts.is_stepped.data()},
        fronts.problems, board.news(), values.data());
  return values;
}

}  // namespace

template <class AnyBackend>
bool flag_unreached(const AnyBackend& backend, const Medium& medium, const Region& region,
                    // NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes.
                    index_t problems, const double* values, bool* flags, const News& news) {
  const Call search(backend);
  for_each_slot_unrolled(backend, "geodesic.unreached", medium.grid, region, problems,
                         FlagUnreached{medium, values, flags, news, search.finding()}, 2);
  return search.first_failure().has_value();
}

template <class AnyBackend>
bool has_doubtful_pocket(const AnyBackend& backend, const Setting& setting, const Fronts& fronts,
                         const Within& within, const TileMarks& marks) {
  if (!has_any_stepped(backend, fronts, setting.limit, fronts.values.data())) {
    return false;
  }
  // A front that has stopped by itself leaves all else as one pocket, however large.
  if (fronts.cap == kUnreached && !reaches_rim(backend, fronts, marks, within.reaches) &&
      !may_lack_seeds(backend, setting, within, marks)) {
    return false;
  }
  return has_any_stepped(backend, fronts, setting.limit, flood_pockets(backend, fronts).data());
}

ZONO_FOR_THIS_BACKEND(flag_unreached);
ZONO_FOR_THIS_BACKEND(has_doubtful_pocket);

}  // namespace zono::geodesic
