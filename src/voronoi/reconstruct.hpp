#pragma once

#include "core/call/check.hpp"

namespace zono::voronoi {

/// Of `count` matrices.
template <Real T, class Offset>
struct Terms {
  Input<T> weights;
  Input<Offset> offsets;
  index_t count;
  index_t per_matrix;
  int dimension;
};

/// Each matrix is the sum of weight * e e^T over its terms.
template <class AnyBackend, Real T, class Offset>
void sum_terms(const AnyBackend& backend, const Terms<T, Offset>& terms, T* matrices,
               Check overflow);

}  // namespace zono::voronoi
