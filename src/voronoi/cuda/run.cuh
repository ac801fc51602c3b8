#pragma once

#include "core/cuda/rows.cuh"
#include "voronoi/steps.hpp"

namespace zono::voronoi {

template <Real T, int d>
void run(const CudaBackend& gpu, const SolveMatrix<T, d>& solve) {
  // From five dimensions on, one block fills a multiprocessor, so that all its warps keep in step.
  constexpr int kThreads = std::array{64, 64, 64, 64, 384, 256}[d - 1];
  constexpr int kRegisters = std::array{64, 64, 96, 128, 168, 256}[d - 1];
  for_each_row<kThreads, kRegisters>(gpu, "voronoi.solve", solve.matrices.count, solve);
}

}  // namespace zono::voronoi
