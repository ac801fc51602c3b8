#include "image/bilateral/weights.hpp"

#include <cmath>

#include "core/parallel/reduce.hpp"
#include "lattice/field.hpp"

namespace zono::image {

using lattice::inverse_or_zero;

template <class AnyBackend, Real T>
Array<T, 1> multiply_by_weights(const AnyBackend& backend, const Weighted<T>& weighted) {
  const index_t channels = weighted.channels;
  auto products = backend.template allocate<T>(weighted.pixels * (channels + 1));
  const auto multiply = [=, out = products.data()] ZONO_ANYWHERE(index_t pixel) {
    const T weight = weighted.weights.data[pixel];
    if (!std::isfinite(weight) || weight < 0) {
      weighted.weights.check.fail(pixel);
    }
    for (index_t i = pixel * channels; i < (pixel + 1) * channels; ++i) {
      const T value = weight > 0 ? weighted.image.data[i] : 0;
      if (!std::isfinite(value)) {
        weighted.image.check.fail(i);
      }
      out[i + pixel] = weight * value;
    }
    out[pixel * (channels + 1) + channels] = weight;
  };
  for_each(backend, "bilateral.weigh", weighted.pixels, multiply, channels + 1);
  return products;
}

template <class AnyBackend, Real T>
Array<T, 1> set_holes_apart(const AnyBackend& backend, const lattice::Points<T>& points,
                            const T* weights) {
  // The blur reaches 10 sigmas at most.
  constexpr double kGap = 40;
  const index_t channels = points.stored_axes();
  auto colour = backend.template allocate<T>(channels);
  const auto from_limits = [=] ZONO_ANYWHERE(index_t pixel, index_t channel) {
    const double limit = points.limit(points.grid_axes + channel);
    const double value = points.features.data[pixel * channels + channel];
    const bool counts = weights[pixel] > 0 && std::fabs(value) <= limit;
    return counts ? Sums{1 - value / limit, 1 + value / limit} : Sums{};
  };
  const auto choose = [=, out = colour.data()] ZONO_ANYWHERE(index_t channel, const Sums& found) {
    const double limit = points.limit(points.grid_axes + channel);
    const double gap = kGap * points.sigma[points.grid_axes + channel];
    const double below = (1 - found[0]) * limit - gap;
    const double above = (found[1] - 1) * limit + gap;
    out[channel] = static_cast<T>(below >= -limit ? below : lesser(above, limit));
  };
  sum_channels(backend, "bilateral.hole_colour", points.count, points.count == 0 ? 0 : channels,
               from_limits, choose, Greatest());

  auto features = backend.template allocate<T>(points.count * channels);
  const auto copy = [=, from = points.features.data, hole = colour.data(), out = features.data()]
      ZONO_ANYWHERE(index_t i) {
        out[i] = weights[i / channels] > 0 ? from[i] : hole[i % channels];
      };
  for_each(backend, "bilateral.move_holes", features.size(), copy, 4);
  return features;
}

template <class AnyBackend, Real T>
void divide_by_masses(const AnyBackend& backend, const Weighted<T>& weighted, const T* sums, T* out,
                      Check overflow) {
  const index_t channels = weighted.channels;
  const auto divide = [=] ZONO_ANYWHERE(index_t pixel) {
    const T mass = sums[pixel * (channels + 1) + channels];
    const bool is_reached = inverse_or_zero(mass) != 0;
    for (index_t i = pixel * channels; i < (pixel + 1) * channels; ++i) {
      out[i] = is_reached ? sums[i + pixel] / mass : weighted.image.data[i];
      if (is_reached && !std::isfinite(out[i])) {
        overflow.fail(0);
      }
    }
  };
  for_each(backend, "bilateral.divide", weighted.pixels, divide, channels + 1);
}

template <class AnyBackend, Real T>
Array<T, 1> through_division(const AnyBackend& backend, const Weighted<T>& weighted, const T* sums,
                             Input<T> grad) {
  const index_t channels = weighted.channels;
  auto d_sums = backend.template allocate<T>(weighted.pixels * (channels + 1));
  const auto pull_back = [=, out = d_sums.data()] ZONO_ANYWHERE(index_t pixel) {
    const index_t last = pixel * (channels + 1) + channels;
    const T factor = inverse_or_zero(sums[last]);
    T d_mass = 0;
    for (index_t i = pixel * channels; i < (pixel + 1) * channels; ++i) {
      const T given = factor != 0 ? grad.data[i] : 0;
      if (!std::isfinite(given)) {
        grad.check.fail(i);
      }
      out[i + pixel] = factor * given;
      d_mass -= out[i + pixel] * (factor * sums[i + pixel]);
    }
    out[last] = d_mass;
  };
  for_each(backend, "bilateral.through_division", weighted.pixels, pull_back, 2 * channels + 1);
  return d_sums;
}

template <class AnyBackend, Real T>
void through_multiplication(const AnyBackend& backend, const Weighted<T>& weighted,
                            const WeightedPullback<T>& pullback) {
  const index_t channels = weighted.channels;
  const auto pull_back = [=] ZONO_ANYWHERE(index_t pixel) {
    const index_t last = pixel * (channels + 1) + channels;
    const T weight = weighted.weights.data[pixel];
    const bool is_served =
        pullback.served_exactly.ranks != nullptr && pullback.served_exactly.has(pixel);
    const bool is_kept = inverse_or_zero(pullback.sums[last]) == 0 && !is_served;
    T d_weight = pullback.d_products[last];
    for (index_t i = pixel * channels; i < (pixel + 1) * channels; ++i) {
      const T d_product = pullback.d_products[i + pixel];
      d_weight += d_product * weighted.image.data[i];
      if (pullback.d_image != nullptr) {
        pullback.d_image[i] += weight * d_product + (is_kept ? pullback.grad[i] : 0);
      }
    }
    if (pullback.d_weights != nullptr) {
      pullback.d_weights[pixel] = weight > 0 ? d_weight : 0;
      if (!std::isfinite(pullback.d_weights[pixel])) {
        pullback.overflow.fail(0);
      }
    }
  };
  for_each(backend, "bilateral.through_weights", weighted.pixels, pull_back, 3 * channels + 1);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(multiply_by_weights);
ZONO_FOR_THIS_BACKEND_AND_REALS(set_holes_apart);
ZONO_FOR_THIS_BACKEND_AND_REALS(divide_by_masses);
ZONO_FOR_THIS_BACKEND_AND_REALS(through_division);
ZONO_FOR_THIS_BACKEND_AND_REALS(through_multiplication);

}  // namespace zono::image
