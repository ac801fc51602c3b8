#pragma once

// Matrices of two or three dimensions that the host solves side by side, one in each lane.

#include <array>

#include "voronoi/solution.hpp"

namespace zono::voronoi {

template <int d>
struct Bundle {
  /// A multiple of every vector's length.
  static constexpr int kSize = 32;

  using Numbers = std::array<double, kSize>;

  Symmetric<Numbers, d> matrices;

  /// `asymmetry_of` the matrices as they were given.
  Numbers asymmetries;

  std::array<Numbers, kSlots<d>> weights;
  Matrix<std::array<std::int32_t, kSize>, d> offsets;

  /// A bit for each matrix. Those that are not well conditioned, or not surely symmetric enough,
  /// are left to `solve`.
  std::uint32_t are_solved = 0;

  void set_matrix(int lane, const Symmetric<double, d>& matrix, double asymmetry) {
    asymmetries[lane] = asymmetry;
    each<kTriangle<d>>([&](int k) { matrices.entries[k][lane] = matrix.entries[k]; });
  }

  bool is_solved(int lane) const { return (are_solved >> lane & 1) != 0; }

  Solution<d> solution(int lane) const {
    Solution<d> found{.offsets = {}, .form = kFormA<d>, .weights = {}};
    each<d, d>([&](int i, int j) { found.offsets(i, j) = offsets(i, j)[lane]; });
    each<kSlots<d>>([&](int k) { found.weights[k] = weights[k][lane]; });
    return found;
  }
};

/// Gives the same bits as `solve`.
void solve_bundle(Bundle<2>& bundle);
void solve_bundle(Bundle<3>& bundle);

}  // namespace zono::voronoi
