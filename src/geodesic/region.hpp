#pragma once

#include "geodesic/news.hpp"

namespace zono::geodesic {

/// The tiles that a front may reach within `limit` from those that have `news`, in any problem, and
/// `hops` terms farther. Checks the whole medium, and waits twice.
template <class AnyBackend>
Array<std::uint32_t, 1> tiles_within(const AnyBackend& backend, const Medium& medium,
                                     index_t problems, const News& news, double limit, int hops);

}  // namespace zono::geodesic
