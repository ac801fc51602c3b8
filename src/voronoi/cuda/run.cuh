#pragma once

#include "core/cuda_rows.cuh"
#include "voronoi/steps.hpp"

namespace zono::voronoi {

template <Real T, int d>
void run(const CudaBackend& gpu, const SolveMatrix<T, d>& solve) {
  // As few as the common case needs. The rare ones spill.
  constexpr int kRegisters = std::array{64, 64, 64, 128, 168, 256}[d - 1];
  for_each_row<kRegisters>(gpu, "voronoi.solve", solve.matrices.count, solve);
}

}  // namespace zono::voronoi
