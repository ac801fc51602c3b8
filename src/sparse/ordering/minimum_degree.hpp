#pragma once

#include <span>

#include "sparse/ordering/graph.hpp"

namespace zono::sparse {

/// Reorders `vertices`, whose `places` in an order of the whole graph run from `first` on, by
/// approximate minimum degree. Their other neighbours will come later, and count towards degrees.
void order_by_minimum_degree(const CpuBackend& cpu, const Graph& graph,
                             std::span<const Vertex> places, Vertex first,
                             std::span<Vertex> vertices);

}  // namespace zono::sparse
