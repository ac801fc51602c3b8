#pragma once

#include "core/rows.hpp"
#include "voronoi/cpu/bundle.hpp"
#include "voronoi/steps.hpp"

namespace zono::voronoi {

/// Too few rows to fill a bundle go one by one.
template <Real T, int d>
__attribute__((flatten)) void run_as_bundle(const SolveMatrix<T, d>& solve, index_t first,
                                            int count) {
  Bundle<d> bundle;
  if (count == Bundle<d>::kSize) {
    for (int lane = 0; lane < count; ++lane) {
      bundle.set_matrix(lane, solve.read(first + lane));
    }
    solve_bundle(bundle);
  }
  for (int lane = 0; lane < count; ++lane) {
    solve.write(bundle.is_solved(lane) ? bundle.solution(lane) : solve.solution_of(first + lane),
                RowWriter(first + lane));
  }
}

template <Real T, int d>
void run(const CpuBackend& cpu, const SolveMatrix<T, d>& solve) {
  if constexpr (d == 2 || d == 3) {
    constexpr index_t kSize = Bundle<d>::kSize;
    const index_t rows = solve.matrices.count;
    const auto run_one = [&](index_t i) {
      run_as_bundle(solve, i * kSize, static_cast<int>(lesser(rows - i * kSize, kSize)));
    };
    for_each(cpu, "voronoi.solve", ceil_div(rows, kSize), run_one, 4 * d * d * kSize);
  } else {
    for_each_row(cpu, "voronoi.solve", solve.matrices.count, solve, 4 * d * d * d);
  }
}

}  // namespace zono::voronoi
