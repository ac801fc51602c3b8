// The distances of all pairs on the GPU. Writing them sets the time, so a thread keeps a few
// adjacent columns in registers, goes down the rows, and stores 16 bytes at once past the caches.

#include <bit>

#include "core/cuda/launch.cuh"
#include "core/math/integers.hpp"
#include "so3/metric.hpp"
#include "so3/pairs.hpp"

namespace zono::so3 {
namespace {

constexpr int kRowsPerThread = 16;

template <Real T>
constexpr int kColumnsPerThread = sizeof(float4) / sizeof(T);

template <bool kIsPlain, Real T>
__device__ T distance_of(const AllPairs<T>& pairs, const Quaternion<T>& p, const Quaternion<T>& q) {
  if (kIsPlain) {
    return angle_of(squared_chord(p, q));
  }
  if (pairs.symmetries.size() == 1) {
    const bool is_signed = pairs.metric == Metric::kPseudoSigned;
    return measure(pairs.metric, is_signed ? squared_gap(p, q) : squared_chord(p, q));
  }
  const auto& [right, left] = pairs.symmetries;
  T least = 4;
  for (int h = 0; h < left.size; ++h) {
    const Quaternion<T> between = conjugate(left.size == 1 ? q : left[h] * q) * p;
    least = lesser(least, squared_chord(between, right.nearest(between)));
  }
  return measure(pairs.metric, least);
}

/// `kIsPlain` stands for the geodesic metric without symmetry.
template <bool kIsPlain, Real T>
__global__ __launch_bounds__(kBlockSize) void all_pairs_kernel(Predecessor predecessor,
                                                               AllPairs<T> pairs, index_t strips,
                                                               bool is_aligned, T* out) {
  predecessor.await();
  constexpr int kColumns = kColumnsPerThread<T>;
  const index_t first_row = thread_index() / strips * kRowsPerThread;
  const index_t first_column = thread_index() % strips * kColumns;
  const int rows = std::min(pairs.rows - first_row, index_t{kRowsPerThread});
  std::array<Quaternion<T>, kColumns> q;
  each<kColumns>([&](int j) { q[j] = pairs.q[std::min(first_column + j, pairs.columns - 1)]; });
  T* place = out + first_row * pairs.columns + first_column;
  for (int row = 0; row < rows; ++row, place += pairs.columns) {
    const Quaternion<T> p = pairs.p[first_row + row];
    std::array<T, kColumns> distances;
    each<kColumns>([&](int j) { distances[j] = distance_of<kIsPlain>(pairs, p, q[j]); });
    if (is_aligned) {
      __stcs(reinterpret_cast<float4*>(place), std::bit_cast<float4>(distances));
      continue;
    }
    each<kColumns>([&](int j) {
      if (first_column + j < pairs.columns) {
        place[j] = distances[j];
      }
    });
  }
}

}  // namespace

template <Real T>
void measure_all_pairs(const CudaBackend& gpu, const AllPairs<T>& pairs, T* out) {
  const index_t strips = ceil_div<index_t>(pairs.columns, kColumnsPerThread<T>);
  const bool is_aligned = pairs.columns % kColumnsPerThread<T> == 0 &&
                          reinterpret_cast<std::uintptr_t>(out) % sizeof(float4) == 0;
  const bool is_plain = pairs.metric == Metric::kGeodesic && pairs.symmetries.size() == 1;
  launch(gpu, "so3.cdist", is_plain ? all_pairs_kernel<true, T> : all_pairs_kernel<false, T>,
         grid_for(strips * ceil_div<index_t>(pairs.rows, kRowsPerThread)), pairs, strips,
         is_aligned, out);
}

template void measure_all_pairs(const CudaBackend&, const AllPairs<float>&, float*);
template void measure_all_pairs(const CudaBackend&, const AllPairs<double>&, double*);

}  // namespace zono::so3
