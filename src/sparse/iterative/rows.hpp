#pragma once

// Products of a matrix with a few columns. For sources in a folder common/.

#include "sparse/loops.hpp"

namespace zono::sparse {

/// Vectors are (n, columns).
struct Rows {
  StructureView view;
  const double* values;
  int columns;

  /// One element of A times a vector.
  ZONO_INLINE double product(index_t row, int column, const double* vector) const {
    double sum = 0;
    const index_t end = view.starts[row + 1];
    if (!kIsOnGpu && columns == 1) {
      for (index_t entry = view.starts[row]; entry < end; ++entry) {
        sum += values[entry] * vector[view.columns[entry]];
      }
      return sum;
    }
    for (index_t entry = view.starts[row]; entry < end; ++entry) {
      sum += values[entry] * vector[index_t{view.columns[entry]} * columns + column];
    }
    return sum;
  }
};

/// Calls `body(row, column, i)` for each element i of a vector.
template <class Body>
void for_each_element(const ThisBackend& backend, const char* name, index_t rows, int columns,
                      const Body& body, index_t cost = 4) {
  const auto visit = [=] ZONO_ANYWHERE(index_t i) {
    const index_t row = columns == 1 ? i : i / columns;
    body(row, static_cast<int>(i - row * columns), i);
  };
  for_each(backend, name, rows * columns, visit, cost);
}

}  // namespace zono::sparse
