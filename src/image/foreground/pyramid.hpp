#pragma once

// The means of a, a^2, I and a I over blocks of 2 by 2, 4 by 4, and so on.

#include <cmath>
#include <limits>

#include "core/math/pack.hpp"
#include "image/foreground/steps.hpp"

namespace zono::image {

/// (A, S) of alpha, (J, T) of a channel, or a channel's (F, B).
template <Real T>
using Pair = Pack<T, 2>;

template <Real T>
struct Range {
  T least;
  T greatest;
  T greatest_alpha;
};

/// Level 0, which is the composite itself. A bad number reads as NaN.
template <Real T>
struct FinestLevel {
  Composite<T> composite;
  int height;
  int width;

  ZONO_INLINE T alpha(index_t pixel) const {
    return composite.alpha.data[pixel] / composite.alpha_scale;
  }
  ZONO_INLINE T value(index_t pixel, index_t channel) const {
    return composite.image.data[pixel * composite.channels + channel];
  }

  ZONO_INLINE Pair<T> of_alpha(index_t pixel) const {
    T a = alpha(pixel);
    if (!(a >= 0 && a <= 1)) {
      composite.alpha.check.fail(pixel);
      a = kNan<T>;
    }
    return {a, a * a};
  }

  ZONO_INLINE Pair<T> of_channel(index_t pixel, index_t channel, T a) const {
    const T intensity = value(pixel, channel);
    return {intensity, a * intensity};
  }

  /// It checks the pixel.
  ZONO_INLINE Range<T> extremes(index_t pixel) const {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    Range<T> found{kInfinity, -kInfinity, composite.alpha.data[pixel]};
    for (index_t channel = 0; channel < composite.channels; ++channel) {
      const T intensity = value(pixel, channel);
      if (!std::isfinite(intensity)) {
        composite.image.check.fail(pixel * composite.channels + channel);
      }
      found.least = lesser(found.least, intensity);
      found.greatest = greater(found.greatest, intensity);
    }
    return found;
  }
};

template <Real T>
struct CoarseLevel {
  int height;
  int width;
  Pair<T>* alphas;
  Pair<T>* channels;  ///< A plane for each, as for the solutions.
  Pair<T>* solutions;
  Range<T>* ranges;

  ZONO_INLINE index_t area() const { return index_t{height} * width; }
  ZONO_INLINE Pair<T> of_alpha(index_t pixel) const { return alphas[pixel]; }
  ZONO_INLINE Pair<T> of_channel(index_t pixel, index_t channel, T /*a*/) const {
    return channels[channel * area() + pixel];
  }
  ZONO_INLINE Range<T> extremes(index_t pixel) const { return ranges[pixel]; }
};

/// Fills a pixel of the level above `fine`. Its means stand as its solution, which the top's are.
template <class Fine, Real T>
struct Coarsen {
  Fine fine;
  CoarseLevel<T> coarse;
  index_t channels;

  ZONO_INLINE void operator()(index_t pixel) const {
    const int y = static_cast<int>(pixel) / coarse.width;
    const int x = static_cast<int>(pixel) - y * coarse.width;
    std::array<index_t, 4> block;
    std::array<Pair<T>, 4> alphas;
    Pair<T> alpha{};
    Range<T> range{};
    each<4>([&](int i) {
      block[i] = index_t{lesser(2 * y + i / 2, fine.height - 1)} * fine.width +
                 lesser(2 * x + i % 2, fine.width - 1);
      alphas[i] = fine.of_alpha(block[i]);
      alpha.add(T{0.25}, alphas[i]);
      const Range<T> own = fine.extremes(block[i]);
      range = i == 0
                  ? own
                  : Range<T>{lesser(range.least, own.least), greater(range.greatest, own.greatest),
                             greater(range.greatest_alpha, own.greatest_alpha)};
    });
    coarse.alphas[pixel] = alpha;
    coarse.ranges[pixel] = range;
    for (index_t channel = 0; channel < channels; ++channel) {
      Pair<T> mean{};
      each<4>([&](int i) {
        mean.add(T{0.25}, fine.of_channel(block[i], channel, alphas[i].lanes[0]));
      });
      coarse.channels[channel * coarse.area() + pixel] = mean;
      if (coarse.area() == 1) {
        coarse.solutions[channel] = {mean.lanes[0], mean.lanes[0]};
      }
    }
  }
};

}  // namespace zono::image
