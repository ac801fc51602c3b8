#pragma once

// The seeds of a signed distance: the points that have a term across the zero set.

#include "geodesic/news.hpp"

namespace zono::geodesic {

/// By problem, counted through the whole batch.
struct LevelSet {
  Reals level;
  Check not_finite;

  /// Null if there is nothing to extend.
  Reals extend{};
  Check bad_extend{};
};

/// By problem and slot.
struct LevelSeeds {
  double* values;

  /// The same again, for the first of two passes; or null.
  double* rough;

  bool* is_free;
  bool* is_inside;

  /// Null if there is nothing to extend.
  double* carried;
};

/// Checks the level, and reports the tiles in which it is 0 or changes its sign.
template <class AnyBackend>
void find_crossings(const AnyBackend& backend, const Medium& medium, const LevelSet& set,
                    index_t problems, const News& news);

template <class AnyBackend>
void plant_crossings(const AnyBackend& backend, const Medium& medium, const LevelSet& set,
                     const Terms& terms, const Region& region, index_t problems,
                     const LevelSeeds& seeds, const News& news);

}  // namespace zono::geodesic
