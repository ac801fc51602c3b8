#pragma once

// The exact filter of usual images: single precision, no weights, a few channels and at most three
// axes. It works tile by tile, with all sums in registers, and copies nothing as a whole.

#include <array>
#include <cmath>
#include <span>

#include "lattice/exact/filter.hpp"

namespace zono::image {

struct TileJob {
  static constexpr int kMaxChannels = 4;
  static constexpr int kMaxRadius = 40;

  Input<float> guide;
  Input<float> image;
  float* out;
  Check overflow;
  int guide_channels;
  int channels;
  bool guides_itself;

  /// From the fastest axis. Slices are counted through all items.
  index_t width;
  index_t height;
  index_t depth;
  index_t slices;
  std::array<int, 3> radii;

  /// A pair's exponent is minus the sum of the squares of its differences times these.
  std::array<float, kMaxChannels> scales;
  std::array<float, kMaxChannels> limits;

  /// From -radius on: the exponents along a row, and the factors along the other two axes.
  using Profile = std::array<float, 2 * kMaxRadius + 1>;
  Profile across;
  Profile down;
  Profile deep;

  index_t window_size() const {
    return index_t{2 * radii[0] + 1} * (2 * radii[1] + 1) * (2 * radii[2] + 1);
  }
};

/// Nothing if the filter is not of that kind.
std::optional<TileJob> plan_tiles(const lattice::exact::Filter<float>& filter,
                                  const lattice::exact::Window& window,
                                  std::span<const double> sigmas, float* out);

template <int kGuideCount, int kImageCount, bool kIsOwnGuide>
struct TileChannels {
  static constexpr int kGuide = kGuideCount;
  static constexpr int kImage = kImageCount;

  /// A tile holds the guide, the image unless that is the same, and 1 for each pixel that exists.
  static constexpr int kFirstValue = kIsOwnGuide ? 0 : kGuide;
  static constexpr int kOne = kFirstValue + kImage;
  static constexpr int kHeld = kOne + 1;

  static bool suits(const TileJob& job) {
    return job.guide_channels == kGuide && job.channels == kImage &&
           job.guides_itself == kIsOwnGuide;
  }

  /// A bad number becomes NaN, so that a deferred call shows what it has reached.
  ZONO_INLINE static std::array<float, kHeld> read(const TileJob& job, index_t pixel) {
    const auto checked = [](const Input<float>& input, index_t i, float limit) {
      const float number = input.data[i];
      if (std::fabs(number) <= limit) {
        return number;
      }
      input.check.fail(i);
      return std::numeric_limits<float>::quiet_NaN();
    };
    std::array<float, kHeld> held;
    each<kGuide>([&](int c) { held[c] = checked(job.guide, pixel * kGuide + c, job.limits[c]); });
    each<kOne - kGuide>([&](int c) {
      held[kGuide + c] = checked(job.image, pixel * kImage + c, std::numeric_limits<float>::max());
    });
    held[kOne] = 1;
    return held;
  }
};

/// Calls `body(channels)` if those of the job are compiled in, and tells whether they are.
template <class Body>
bool with_tile_channels(const TileJob& job, const Body& body) {
  const auto try_each = [&](auto... channels) {
    return ((channels.suits(job) && (body(channels), true)) || ...);
  };
  return try_each(TileChannels<1, 1, true>(), TileChannels<3, 3, true>(),
                  TileChannels<4, 4, true>(), TileChannels<1, 1, false>(),
                  TileChannels<3, 1, false>(), TileChannels<1, 3, false>(),
                  TileChannels<3, 3, false>());
}

/// Returns whether it could take the job.
bool filter_tiles(const CpuBackend& cpu, const TileJob& job);
bool filter_tiles(const CudaBackend& gpu, const TileJob& job);

}  // namespace zono::image
