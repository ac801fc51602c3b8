#pragma once

#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/rows.hpp"
#include "voronoi/cpu/bundle.hpp"
#include "voronoi/steps.hpp"

namespace zono::voronoi {

/// Without a branch, so that the compiler uses vectors. The bundle judges the asymmetry in its own.
template <Real T, int d>
void fill(Bundle<d>& bundle, const SolveMatrix<T, d>& solve, index_t first) {
  if (solve.matrices.is_packed) {
    for (int lane = 0; lane < Bundle<d>::kSize; ++lane) {
      bundle.set_matrix(lane, solve.read(first + lane), 0);
    }
    return;
  }
  for (int lane = 0; lane < Bundle<d>::kSize; ++lane) {
    const auto entries = solve.entries_of(first + lane);
    bundle.set_matrix(lane, symmetric_part<d>(entries), asymmetry_of<d>(entries));
  }
}

/// Too few rows to fill a bundle go one by one.
template <Real T, int d>
__attribute__((flatten)) void run_as_bundle(const SolveMatrix<T, d>& solve, index_t first,
                                            int count) {
  Bundle<d> bundle;
  if (count == Bundle<d>::kSize) {
    fill(bundle, solve, first);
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
