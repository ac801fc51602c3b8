#pragma once

#include "core/rows.hpp"
#include "voronoi/steps.hpp"

namespace zono::voronoi {

template <Real T, int d>
void run(const CpuBackend& cpu, const SolveMatrix<T, d>& solve) {
  for_each_row(cpu, "voronoi.solve", solve.matrices.count, solve, 4 * d * d * d);
}

}  // namespace zono::voronoi
