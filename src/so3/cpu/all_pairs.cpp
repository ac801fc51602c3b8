// The distances of all pairs on the host. The loops run across a strip of columns, which is laid
// out so that the compiler vectorises them for each instruction set.

#include <algorithm>
#include <array>

#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/vectorised.hpp"
#include "so3/metric.hpp"
#include "so3/pairs.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "so3/cpu/all_pairs.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::so3::HWY_NAMESPACE {
namespace {

constexpr index_t kStrip = 1024;

template <Real T>
using Strip = std::array<T, kStrip>;

/// Lowers each of `squares` to the squared gap between `p` and that column.
template <Real T>
void approach(const Quaternion<T> p, const std::array<Strip<T>, 4>& q, index_t width,
              Strip<T>& HWY_RESTRICT squares) {
  for (index_t j = 0; j < width; ++j) {
    squares[j] = lesser(squares[j], squared_gap(p, {{q[0][j], q[1][j], q[2][j], q[3][j]}}));
  }
}

template <Real T>
void measure_block(const AllPairs<T>& pairs, index_t first_row, index_t end_row, index_t first,
                   T* out) {
  const index_t width = std::min(kStrip, pairs.columns - first);
  std::array<Strip<T>, 4> q;
  for (index_t j = 0; j < width; ++j) {
    each<4>([&](int axis) { q[axis][j] = pairs.q[first + j][axis]; });
  }
  for (index_t row = first_row; row < end_row; ++row) {
    Strip<T> squares;
    std::fill_n(squares.begin(), width, T{4});
    const auto& [right, left] = pairs.symmetries;
    for (int k = 0; k < pairs.symmetries.size(); ++k) {
      const Quaternion<T> image =
          conjugate(left[k / right.size]) * pairs.p[row] * conjugate(right[k % right.size]);
      approach(image, q, width, squares);
      if (pairs.metric != Metric::kPseudoSigned) {
        approach(scaled(image, T{-1}), q, width, squares);
      }
    }
    const Metric metric = pairs.metric;
    T* line = out + row * pairs.columns + first;
    for (index_t j = 0; j < width; ++j) {
      line[j] = measure(metric, squares[j]);
    }
  }
}

ZONO_INSTANTIATE_VECTORISED(measure_block);

}  // namespace
}  // namespace zono::so3::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::so3 {

namespace {
ZONO_DISPATCH_VECTORISED(measure_block)
}  // namespace

template <Real T>
void measure_all_pairs(const CpuBackend& cpu, const AllPairs<T>& pairs, T* out) {
  constexpr index_t kRows = 32;
  const index_t strips = ceil_div(pairs.columns, HWY_NAMESPACE::kStrip);
  const auto measure_one = [&](index_t block) {
    const index_t row = block / strips * kRows;
    measure_block<T>(pairs, row, std::min(row + kRows, pairs.rows),
                     block % strips * HWY_NAMESPACE::kStrip, out);
  };
  for_each(cpu, "so3.cdist", strips * ceil_div(pairs.rows, kRows), measure_one,
           kRows * pairs.columns * pairs.symmetries.size());
}

template void measure_all_pairs(const CpuBackend&, const AllPairs<float>&, float*);
template void measure_all_pairs(const CpuBackend&, const AllPairs<double>&, double*);

}  // namespace zono::so3
#endif
