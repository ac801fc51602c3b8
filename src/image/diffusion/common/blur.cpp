#include "image/diffusion/blur.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/math/integers.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::image {
namespace {

template <Real T>
Gaussian<T> make_gaussian(const ThisBackend& backend, double sigma) {
  const auto radius = static_cast<int>(std::lround(4 * sigma));
  std::vector<double> bell(2 * radius + 1, 1);
  for (int k = 1; k <= radius; ++k) {
    bell[radius - k] = bell[radius + k] = std::exp(-0.5 * k * k / (sigma * sigma));
  }
  const double sum = std::reduce(bell.begin(), bell.end());
  const int margin = round_up(radius, kQuad) - radius;
  std::vector<T> weights(std::ssize(bell) + 2 * index_t{margin});
  std::ranges::transform(bell, weights.begin() + margin,
                         [&](double height) { return static_cast<T>(height / sum); });
  return {radius, to_device(backend, weights)};
}

}  // namespace

template <class AnyBackend, Real T>
Gaussians<T> make_gaussians(const AnyBackend& backend, const Raster& raster, const Spacing& spacing,
                            double sigma) {
  Gaussians<T> gaussians{};
  for (int axis = 0; axis < raster.dimension; ++axis) {
    gaussians[axis] = make_gaussian<T>(backend, sigma / spacing.finest * spacing.shares[axis]);
  }
  return gaussians;
}

template <class AnyBackend, Real T>
Array<T, 1> blur_present(const AnyBackend& backend, const Raster& raster, Presence presence,
                         const Gaussians<T>& gaussians, const Array<T, 1>& values) {
  if (presence.mask == nullptr) {
    return blur(backend, raster, gaussians, values);
  }
  // One more plane sums the weights.
  const index_t pixels = raster.pixels();
  const index_t count = values.size();
  auto weighted = backend.template allocate<T>(count + pixels);
  const auto weigh = [=, in = values.data(), out = weighted.data()] ZONO_ANYWHERE(index_t i) {
    const T value = i < count ? in[i] : 1;
    out[i] = presence[i % pixels] ? value : 0;
  };
  for_each(backend, "enhance.weigh", weighted.size(), weigh, 4);
  weighted = blur(backend, raster, gaussians, weighted);

  auto means = backend.template allocate<T>(count);
  const auto divide = [=, sums = weighted.data(), out = means.data()] ZONO_ANYWHERE(index_t i) {
    const index_t pixel = i % pixels;
    out[i] = presence[pixel] ? sums[i] / sums[count + pixel] : 0;
  };
  for_each(backend, "enhance.divide", count, divide, 4);
  return means;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(make_gaussians);
ZONO_FOR_THIS_BACKEND_AND_REALS(blur_present);

}  // namespace zono::image
