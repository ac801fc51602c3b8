#pragma once

#include "geodesic/news.hpp"

namespace zono::geodesic {

struct Within {
  Array<std::uint32_t, 1> tiles;

  /// At most the least value that is given.
  double start;
};

/// The tiles that a front may reach within `limit` from those that have `news`, in any problem, and
/// `hops` terms farther. Checks the whole medium, and waits two or three times.
template <class AnyBackend>
Within tiles_within(const AnyBackend& backend, const Medium& medium, index_t problems,
                    const News& news, double limit, int hops);

}  // namespace zono::geodesic
