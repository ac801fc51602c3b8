#include "image/diffusion/blur.hpp"

#include <cmath>
#include <numeric>
#include <vector>

#include "core/this_backend.hpp"

namespace zono::image {
namespace {

/// Makes a run of outputs along one axis, which share most of their inputs.
template <Real T>
struct BlurRun {
  static constexpr int kRun = 8;

  struct alignas(16) Run {
    std::array<T, kRun> values;
  };

  const T* weights;
  int radius;
  const T* in;
  T* out;

  /// The arrays are (lines, extent, stride).
  index_t extent;
  index_t stride;

  ZONO_INLINE index_t runs() const { return ceil_div<index_t>(extent, kRun); }

  ZONO_INLINE void operator()(index_t item) const {
    const index_t row = quotient(item, stride);
    const index_t line = quotient(row, runs());
    const index_t first = (row - line * runs()) * kRun;
    const index_t base = line * extent * stride + (item - row * stride);
    const index_t start = first - radius;
    // Along the last axis most warps meet a border, and would take both ways.
    const bool is_interior =
        start >= 0 && first + kRun + radius <= extent && (!kIsOnGpu || stride > 1);
    const Run sums =
        is_interior
            ? convolve([&, from = in + base + start * stride](int k) { return from[k * stride]; })
            : convolve([&](int k) { return in[base + mirrored(start + k) * stride]; });
    if (stride == 1 && extent % kRun == 0) {
      *reinterpret_cast<Run*>(out + base + first) = sums;
      return;
    }
    each<kRun>([&](int k) {
      if (first + k < extent) {
        out[base + (first + k) * stride] = sums.values[k];
      }
    });
  }

  /// A division of 32 bits is several times as fast.
  ZONO_INLINE static index_t quotient(index_t dividend, std::uint32_t divisor) {
    return dividend >> 32 == 0 ? static_cast<std::uint32_t>(dividend) / divisor
                               : dividend / divisor;
  }

  ZONO_INLINE std::uint32_t mirrored(index_t index) const {
    const auto period = static_cast<std::uint32_t>(2 * extent);
    auto place = static_cast<std::uint32_t>(index ^ index >> 63);
    if (place >= period) [[unlikely]] {
      place %= period;
    }
    return lesser(place, period - 1 - place);
  }

  /// The window of inputs is a ring. Taps go in groups of its length, so it stays in registers.
  template <class Read>
  ZONO_INLINE Run convolve(const Read& read) const {
    Run sums{};
    std::array<T, kRun> ring;
    each<kRun - 1>([&](int k) { ring[k] = read(k); });
    const auto take = [&](int first_tap, int j) {
      ring[(j + kRun - 1) % kRun] = read(first_tap + j + kRun - 1);
      const T weight = weights[first_tap + j];
      each<kRun>([&](int k) { sums.values[k] += weight * ring[(j + k) % kRun]; });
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

}  // namespace

template <class AnyBackend, Real T>
Gaussian<T> make_gaussian(const AnyBackend& backend, double sigma) {
  const auto radius = static_cast<int>(std::lround(4 * sigma));
  std::vector<double> bell(2 * radius + 1, 1);
  for (int k = 1; k <= radius; ++k) {
    bell[radius - k] = bell[radius + k] = std::exp(-0.5 * k * k / (sigma * sigma));
  }
  const double sum = std::reduce(bell.begin(), bell.end());
  std::vector<T> weights;
  weights.reserve(bell.size());
  for (const double height : bell) {
    weights.push_back(static_cast<T>(height / sum));
  }
  return {radius, to_device(backend, weights)};
}

template <class AnyBackend, Real T>
Array<T, 1> blur(const AnyBackend& backend, const Raster& raster, const Gaussian<T>& gaussian,
                 const Array<T, 1>& values) {
  Array<T, 1> result;
  index_t stride = raster.pixels();
  for (int axis = 0; axis < raster.dimension; ++axis) {
    const index_t extent = raster.extents[axis];
    stride /= extent;
    auto next = backend.template allocate<T>(values.size());
    const BlurRun<T> run{gaussian.weights.data(),
                         gaussian.radius,
                         axis == 0 ? values.data() : result.data(),
                         next.data(),
                         extent,
                         stride};
    for_each(backend, "diffusion.blur", values.size() / extent * run.runs(), run,
             8 * (gaussian.radius + 4));
    result = std::move(next);
  }
  return result;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(make_gaussian);
ZONO_FOR_THIS_BACKEND_AND_REALS(blur);

}  // namespace zono::image
