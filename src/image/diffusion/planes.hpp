#pragma once

// The form in which diffusion works on an image: channel by channel, and scaled to about 1.

#include <array>
#include <cstdint>
#include <optional>

#include "core/call/any_width.hpp"
#include "core/call/check.hpp"
#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"

namespace zono::image {

/// A pixel, an offset or extents. An image has 0 or 1 where a volume has its last axis.
using Coordinates = std::array<std::int32_t, 3>;

struct Raster {
  int dimension;
  Coordinates extents;

  ZONO_INLINE index_t pixels() const { return index_t{extents[0]} * extents[1] * extents[2]; }

  /// Also the difference of indices that an offset makes.
  ZONO_INLINE index_t index_of(const Coordinates& at) const {
    return (index_t{at[0]} * extents[1] + at[1]) * extents[2] + at[2];
  }

  ZONO_INLINE Coordinates pixel_at(std::uint32_t index) const {
    const std::uint32_t line = index / extents[2];
    const std::uint32_t slice = line / extents[1];
    return {static_cast<std::int32_t>(slice), static_cast<std::int32_t>(line - slice * extents[1]),
            static_cast<std::int32_t>(index - line * extents[2])};
  }

  /// Whether `at + sign * offset` lies inside.
  ZONO_INLINE bool contains(const Coordinates& at, const Coordinates& offset, int sign) const {
    bool is_inside = true;
    each<3>([&](int axis) {
      is_inside &= static_cast<unsigned>(at[axis]) + static_cast<unsigned>(sign * offset[axis]) <
                   static_cast<unsigned>(extents[axis]);
    });
    return is_inside;
  }

  /// 1 if `at + offset` lies inside, plus 2 if `at - offset` does.
  ZONO_INLINE unsigned edges_inside(const Coordinates& at, const Coordinates& offset) const {
    return (contains(at, offset, 1) ? 1 : 0) | (contains(at, offset, -1) ? 2 : 0);
  }
};

/// Which pixels take part. To the others the image has ended, as it does at its border.
struct Presence {
  /// Null if all do.
  const bool* mask = nullptr;

  ZONO_INLINE bool operator[](index_t pixel) const { return mask == nullptr || mask[pixel]; }
};

struct Spacing {
  double finest;

  /// The finest as a share of each axis's.
  std::array<double, 3> shares;

  bool is_even() const { return shares == std::array{1.0, 1.0, 1.0}; }

  /// The same time for pixels whose finest spacing is 1.
  double in_pixels(double time) const { return time / finest / finest; }
};

/// A pixel is `origin + scale * value`, without rounding.
struct Tone {
  double origin;
  double scale;
};

template <Real T>
struct Planes {
  Raster raster;
  index_t channels;

  /// (channels, pixels)
  Array<T, 1> values;

  /// One for each channel.
  Array<Tone, 1> tones;

  Presence presence{};
};

/// Clips each pixel of `image`, (pixels, channels), to the range of its neighbours, but only if
/// that moves it by more than the range that clipping all of its channel would leave.
/// Absent pixels become copies of one that is present, and so change no range.
template <class AnyBackend, Real T>
Array<T, 1> without_spikes(const AnyBackend& backend, const Raster& raster, index_t channels,
                           const T* image, Presence presence);

/// `image` is (pixels, channels). Its check fails where it is present and not finite.
template <class AnyBackend, Real T>
Planes<T> split_channels(const AnyBackend& backend, const Raster& raster, index_t channels,
                         Reals image, Check check, Presence presence);

/// Moves each channel's origin to its mean.
template <class AnyBackend, Real T>
void centre_channels(const AnyBackend& backend, Planes<T>& planes);

/// What an image has beyond a part of it.
struct Difference {
  Reals whole;
  Reals part;
};

/// An absent pixel gets the whole of `added`, which must then be given.
template <class AnyBackend, Real T>
void merge_channels(const AnyBackend& backend, const Planes<T>& planes,
                    const std::optional<Difference>& added, RealOutput image, Check overflow);

}  // namespace zono::image
