#pragma once

#include <cmath>

#include "core/check.hpp"
#include "core/cpu_backend.hpp"
#include "core/cuda_backend.hpp"

namespace zono::voronoi {

/// Writes one entry of one sum of weight * e e^T.
template <Real T, class Offset>
struct Reconstruct {
  Input<T> weights;
  Input<Offset> offsets;
  T* matrices;
  index_t count;
  index_t terms;
  int dimension;
  Check overflow;

  index_t entries() const { return count * dimension * dimension; }

  ZONO_INLINE void operator()(index_t entry) const {
    const index_t matrix = entry / (dimension * dimension);
    const auto place = static_cast<int>(entry - matrix * dimension * dimension);
    const int i = place / dimension;
    const int j = place % dimension;
    double sum = 0;
    for (index_t term = matrix * terms; term < (matrix + 1) * terms; ++term) {
      const T weight = weights.data[term];
      if (!std::isfinite(weight)) {
        weights.check.fail(term);
      }
      sum += weight * (coordinate(term * dimension + i) * coordinate(term * dimension + j));
    }
    matrices[entry] = static_cast<T>(sum);
    if (!std::isfinite(matrices[entry])) {
      overflow.fail(matrix);
    }
  }

  ZONO_INLINE double coordinate(index_t index) const {
    const double value = offsets.data[index];
    if (Real<Offset> && (std::abs(value) >= 0x1p31 || value != std::trunc(value))) {
      offsets.check.fail(index);
    }
    return value;
  }
};

template <Real T, class Offset>
void run(const CpuBackend& cpu, const Reconstruct<T, Offset>& step) {
  for_each(cpu, "voronoi.reconstruct", step.entries(), step, 3 * step.terms);
}

template <Real T, class Offset>
void run(const CudaBackend& gpu, const Reconstruct<T, Offset>& step);

}  // namespace zono::voronoi
