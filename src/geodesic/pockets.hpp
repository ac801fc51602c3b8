#pragma once

// A pocket is a set of points that the scheme leaves without a value, so that steps along the axes
// give them one. Under a limit, a point may only seem to lie in one: the scheme might reach it
// later, or by a way outside the region, and its distance is then beyond the limit.

#include "geodesic/fronts.hpp"
#include "geodesic/region.hpp"

namespace zono::geodesic {

/// Flags the points of the region that are no walls and have no value, and reports them. Waits, to
/// tell whether there are any.
template <class AnyBackend>
bool flag_unreached(const AnyBackend& backend, const Medium& medium, const Region& region,
                    index_t problems, const double* values, bool* flags, const News& news);

/// Whether the scheme, without a limit, might reach a point that steps have reached within it.
/// `marks` are those of the region. Waits up to four times.
template <class AnyBackend>
bool has_doubtful_pocket(const AnyBackend& backend, const Setting& setting, const Fronts& fronts,
                         const Within& within, const TileMarks& marks);

}  // namespace zono::geodesic
