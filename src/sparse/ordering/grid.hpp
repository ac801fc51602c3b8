#pragma once

#include <cstdint>
#include <optional>

#include "sparse/ordering/stencil.hpp"
#include "sparse/ordering/tree.hpp"

namespace zono::sparse {

struct GridOrder {
  Tree tree;

  /// On the device: the row at each position.
  Array<std::uint32_t, 1> rows;
};

/// Cuts boxes of the grid. `points` gives each row's point, or -1 for one that is to come last; if
/// null, it is the row's own index.
template <class AnyBackend>
GridOrder dissect_grid(const AnyBackend& backend, const Stencil& stencil, index_t size,
                       const std::int32_t* points);

/// The order of a matrix that is a grid of two or three axes once its dense rows are left out.
template <class AnyBackend>
std::optional<GridOrder> dissect_beside_dense_rows(const AnyBackend& backend,
                                                   const Structure& structure);

}  // namespace zono::sparse
