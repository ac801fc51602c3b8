// The blur on the GPU. Loads set the time, so a thread makes a run of outputs that share them.

#include "core/cuda/launch.cuh"
#include "core/math/pack.hpp"
#include "image/diffusion/blur.hpp"

namespace zono::image {
namespace {

constexpr int kRun = 8;

/// A division of 32 bits is several times as fast.
ZONO_INLINE index_t quotient(index_t dividend, std::uint32_t divisor) {
  return dividend >> 32 == 0 ? static_cast<std::uint32_t>(dividend) / divisor : dividend / divisor;
}

/// Makes a run of outputs along one axis, which share most of their inputs, for `kWidth`
/// neighbouring lines.
template <Real T, int kWidth>
struct BlurRun {
  using Values = Pack<T, kWidth>;
  using Run = std::array<Values, kRun>;

  const T* weights;
  int radius;
  const T* in;
  T* out;

  /// The arrays are (lines, extent, stride).
  index_t extent;
  index_t stride;

  ZONO_INLINE index_t runs() const { return ceil_div<index_t>(extent, kRun); }

  ZONO_INLINE void operator()(index_t item) const {
    const index_t row = quotient(item * kWidth, stride);
    const index_t line = quotient(row, runs());
    const index_t first = (row - line * runs()) * kRun;
    const index_t base = line * extent * stride + (item * kWidth - row * stride);
    const index_t start = first - radius;
    const auto inside = [&, from = in + base + start * stride](int k) { return from + k * stride; };
    const auto anywhere = [&](int k) {
      return in + base + Reflection(start + k, extent).index * stride;
    };
    // Along the last axis most warps meet a border, and would take both ways.
    const bool is_interior = start >= 0 && first + kRun + radius <= extent && stride > 1;
    const Run sums = is_interior ? convolve(inside) : convolve(anywhere);
    each<kRun>([&](int k) {
      if (first + k < extent) {
        sums[k].store(out + base + (first + k) * stride);
      }
    });
  }

  /// The window of inputs is a ring. Taps go in groups of its length, so it stays in registers.
  template <class Address>
  ZONO_INLINE Run convolve(const Address& address) const {
    Run sums{};
    Run ring;
    each<kRun - 1>([&](int k) { ring[k] = Values::load(address(k)); });
    const auto take = [&](int first_tap, int j) {
      ring[(j + kRun - 1) % kRun] = Values::load(address(first_tap + j + kRun - 1));
      const T weight = weights[first_tap + j];
      each<kRun>([&](int k) { sums[k].add(weight, ring[(j + k) % kRun]); });
    };
    const int taps = 2 * radius + 1;
    int tap = 0;
    for (; tap + kRun <= taps; tap += kRun) {
      each<kRun>([&](int j) { take(tap, j); });
    }
    each<kRun - 1>([&](int j) {
      if (tap + j < taps) {
        take(tap, j);
      }
    });
    return sums;
  }
};

/// Makes a run of outputs along the last axis, if that is whole runs long. Inputs and taps come by
/// quads, and a quad beyond the border is one inside, reversed.
template <Real T>
struct BlurRow {
  using Quad = Pack<T, kQuad>;

  const T* padded_weights;
  int radius_in_quads;
  const T* in;
  T* out;
  index_t extent;

  ZONO_INLINE void operator()(index_t item) const {
    const index_t base = quotient(item, extent / kRun) * extent;
    const index_t first_quad = (item * kRun - base) / kQuad - radius_in_quads;
    std::array<T, kRun + kQuad> window;
    const auto read = [&](int quad, int place) {
      const Reflection at(first_quad + quad, extent / kQuad);
      const Quad values = Quad::load(in + base + index_t{at.index} * kQuad);
      each<kQuad>([&](int i) {
        window[place + i] = at.is_reversed ? values.lanes[kQuad - 1 - i] : values.lanes[i];
      });
    };
    each<kRun / kQuad>([&](int quad) { read(quad, quad * kQuad); });
    std::array<Quad, kRun / kQuad> sums{};
    const auto add = [&](T weight, int offset) {
      each<kRun>([&](int k) {
        T& sum = sums[k / kQuad].lanes[k % kQuad];
        sum = multiply_add(weight, window[offset + k], sum);
      });
    };
    for (int quad = 0; quad < 2 * radius_in_quads; ++quad) {
      read(quad + kRun / kQuad, kRun);
      const Quad weights = Quad::load(padded_weights + index_t{quad} * kQuad);
      each<kQuad>([&](int j) { add(weights.lanes[j], j); });
      each<kRun>([&](int k) { window[k] = window[k + kQuad]; });
    }
    add(padded_weights[2 * radius_in_quads * kQuad], 0);
    each<kRun / kQuad>([&](int k) { sums[k].store(out + item * kRun + k * kQuad); });
  }
};

template <Real T>
void blur_along(const CudaBackend& gpu, const Gaussian<T>& gaussian, index_t extent, index_t stride,
                const Array<T, 1>& in, T* out) {
  const int quads = ceil_div(gaussian.radius, kQuad);
  const auto by_runs = [&]<int kWidth>() {
    const BlurRun<T, kWidth> run{gaussian.taps(), gaussian.radius, in.data(), out, extent, stride};
    for_each(gpu, "diffusion.blur", in.size() / extent / kWidth * run.runs(), run);
  };
  constexpr int kWidest = 16 / sizeof(T);
  if (stride == 1 && extent % kRun == 0) {
    const BlurRow<T> row{gaussian.weights.data(), quads, in.data(), out, extent};
    for_each(gpu, "diffusion.blur", in.size() / kRun, row);
  } else if (stride % kWidest == 0) {
    by_runs.template operator()<kWidest>();
  } else {
    by_runs.template operator()<1>();
  }
}

}  // namespace

template <Real T>
Array<T, 1> blur(const CudaBackend& gpu, const Raster& raster, const Gaussians<T>& gaussians,
                 const Array<T, 1>& values) {
  Array<T, 1> result;
  index_t stride = raster.pixels();
  for (int axis = 0; axis < raster.dimension; ++axis) {
    const index_t extent = raster.extents[axis];
    stride /= extent;
    auto next = gpu.allocate<T>(values.size());
    blur_along(gpu, gaussians[axis], extent, stride, axis == 0 ? values : result, next.data());
    result = std::move(next);
  }
  return result;
}

template Array<float, 1> blur(const CudaBackend&, const Raster&, const Gaussians<float>&,
                              const Array<float, 1>&);
template Array<double, 1> blur(const CudaBackend&, const Raster&, const Gaussians<double>&,
                               const Array<double, 1>&);

}  // namespace zono::image
