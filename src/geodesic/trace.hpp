#pragma once

#include "geodesic/graph.hpp"

namespace zono::geodesic {

/// Follows `values` down from `count` tips, whose check fails if they lie outside the grid.
template <class AnyBackend, Real T>
Paths<T> trace(const AnyBackend& backend, const Graph<T>& graph, const bool* is_wall,
               const double* values, const Input<double>& tips, index_t count);

}  // namespace zono::geodesic
