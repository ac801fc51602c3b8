#pragma once

#include <cmath>

#include "core/call/any_width.hpp"
#include "core/parallel/reduce.hpp"

namespace zono::image {

/// Calls `finish(channel, half_least, half_greatest)`. Halves, so that no difference overflows.
/// Numbers that are not finite count as 0.
template <class Finish>
void find_ranges(const ThisBackend& backend, index_t pixels, index_t channels, Reals image,
                 const Finish& finish) {
  const auto half = [=]
      ZONO_ANYWHERE(index_t i) { return std::isfinite(image[i]) ? image[i] / 2 : 0; };
  // Sums start from zero, so they take how far each value lies from the first.
  const auto spread = [=] ZONO_ANYWHERE(index_t pixel, index_t channel) {
    const double above_first = half(pixel * channels + channel) - half(channel);
    return Sums{-above_first, above_first};
  };
  const auto report = [=] ZONO_ANYWHERE(index_t channel, const Sums& greatest) {
    finish(channel, half(channel) - greatest[0], half(channel) + greatest[1]);
  };
  sum_channels(backend, "image.range", pixels, channels, spread, report, Greatest());
}

}  // namespace zono::image
