#pragma once

#include <algorithm>
#include <cmath>

#include "core/call/any_width.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::image {

/// `sum_columns` over the pixels, for any number of channels.
template <class Term, class Finish, class Combine>
void sum_channels(const ThisBackend& backend, const char* name, index_t pixels, index_t channels,
                  const Term& term, const Finish& finish, const Combine& combine) {
  for (index_t first = 0; first < channels; first += ColumnSums::kMaxColumns) {
    const auto count =
        static_cast<int>(std::min<index_t>(channels - first, ColumnSums::kMaxColumns));
    ColumnSums table(backend, pixels, count);
    sum_columns(
        backend, name, table,
        [=] ZONO_ANYWHERE(index_t pixel, int column) { return term(pixel, first + column); },
        [=] ZONO_ANYWHERE(int column, const Sums& sums) { finish(first + column, sums); }, combine);
  }
}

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
