#pragma once

// Products of small blocks of doubles on the tensor cores. The lanes of a warp form 8 quads of 4.

#include "core/cuda/warp.cuh"

namespace zono::sparse {

__device__ inline int quad_index() { return lane_index() / 4; }
__device__ inline int lane_in_quad() { return threadIdx.x % 4; }

__device__ inline double from_lane(double value, int quad, int lane) {
  return __shfl_sync(kWholeWarp, value, 4 * quad + lane);
}

constexpr int kFragmentColumns = 8;
constexpr int kFragmentDepth = 4;

/// A block of 16 by 8. Lane t of quad g holds the rows g and g + 8 of the columns 2 t and 2 t + 1.
struct Fragment {
  /// By row, then column.
  double at[2][2] = {};

  /// Adds the product of a 16 by 4 and a 4 by 8 block. Lane t of quad g gives the entries (g, t)
  /// and (g + 8, t) of the first, and (t, g) of the second.
  __device__ void add_product(double upper, double lower, double right) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+d"(at[0][0]), "+d"(at[0][1]), "+d"(at[1][0]), "+d"(at[1][1])
        : "d"(upper), "d"(lower), "d"(right));
#else
    add_to_half(at[0], upper, right);
    add_to_half(at[1], lower, right);
#endif
  }

 private:
  __device__ static void add_to_half(double (&half)[2], double left, double right) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(half[0]), "+d"(half[1])
        : "d"(left), "d"(right));
#else
    for (int k = 0; k < kFragmentDepth; ++k) {
      const double factor = from_lane(left, quad_index(), k);
      half[0] = fma(factor, from_lane(right, 2 * lane_in_quad(), k), half[0]);
      half[1] = fma(factor, from_lane(right, 2 * lane_in_quad() + 1, k), half[1]);
    }
#endif
  }
};

}  // namespace zono::sparse
