#include "image/diffusion/planes.hpp"

#include <algorithm>
#include <cmath>

#include "core/math/scalars.hpp"
#include "core/parallel/this_backend.hpp"
#include "image/common/channel_sums.hpp"

namespace zono::image {
namespace {

/// The origin is 0 unless the values lie within a factor of 2, where subtraction is exact. So zeros
/// stay zeros, and a narrow range far from 0 keeps its digits. All arguments are halved.
ZONO_INLINE Tone tone_for(double half_least, double half_greatest) {
  const double near = half_least > 0 ? half_least : lesser(half_greatest, 0.0);
  const double far = half_greatest > -half_least ? half_greatest : half_least;
  const double half_origin = std::abs(far) <= 2 * std::abs(near) ? near : 0;
  const int exponent = ilogb(greater(std::abs(far - half_origin), 0x1p-1022)) + 2;
  return {2 * half_origin, std::ldexp(1.0, lesser(exponent, 1022))};
}

/// A pixel's sample at `centre`, clipped to the range of the pixels around it.
template <Real T>
ZONO_INLINE T clipped(const Raster& raster, Presence presence, index_t channels, index_t pixel,
                      const T* centre) {
  const Coordinates at = raster.pixel_at(pixel);
  const T value = *centre;
  Coordinates low;
  Coordinates high;
  each<3>([&](int axis) {
    low[axis] = at[axis] > 0 ? -1 : 0;
    high[axis] = at[axis] + 1 < raster.extents[axis] ? 1 : 0;
  });
  T least = std::numeric_limits<T>::infinity();
  T greatest = -least;
  for (int i = low[0]; i <= high[0]; ++i) {
    for (int j = low[1]; j <= high[1]; ++j) {
      for (int k = low[2]; k <= high[2]; ++k) {
        if (const index_t step = raster.index_of({i, j, k}); step != 0 && presence[pixel + step]) {
          least = lesser(least, centre[step * channels]);
          greatest = greater(greatest, centre[step * channels]);
        }
      }
    }
    if (least <= value && value <= greatest) {
      return value;
    }
  }
  return least <= greatest ? lesser(greater(value, least), greatest) : value;
}

/// For each sample, the one whose value it takes: itself, or that of the last present pixel.
struct StandIns {
  Presence presence;
  index_t channels;
  const double* last_present;

  ZONO_INLINE index_t pixel(index_t i) const {
    const index_t own = channels == 1 ? i : i / channels;
    return presence[own] ? own : static_cast<index_t>(*last_present);
  }

  ZONO_INLINE index_t sample(index_t i) const {
    return presence.mask == nullptr ? i : pixel(i) * channels + i % channels;
  }
};

}  // namespace

template <class AnyBackend, Real T>
Array<T, 1> without_spikes(const AnyBackend& backend, const Raster& raster, index_t channels,
                           const T* image, Presence presence) {
  Array<double, 1> last_present;
  if (presence.mask != nullptr) {
    const auto place = [=]
        ZONO_ANYWHERE(index_t pixel) { return presence[pixel] ? static_cast<double>(pixel) : 0; };
    last_present = greatest_of(backend, "enhance.present", raster.pixels(), place);
  }
  const StandIns stand_ins{presence, channels, last_present.data()};
  auto calm = backend.template allocate<T>(raster.pixels() * channels);
  T* const out = calm.data();
  const auto clip = [=] ZONO_ANYWHERE(index_t i) {
    out[i] = clipped(raster, presence, channels, stand_ins.pixel(i), image + stand_ins.sample(i));
  };
  for_each(backend, "enhance.clip", calm.size(), clip, 16);

  auto storage = backend.template allocate<double>(channels);
  double* const half_ranges = storage.data();
  find_ranges(backend, raster.pixels(), channels, out,
              [=] ZONO_ANYWHERE(index_t channel, double half_least, double half_greatest) {
                half_ranges[channel] = half_greatest - half_least;
              });

  const auto choose = [=] ZONO_ANYWHERE(index_t i) {
    const double half_range = half_ranges[channels == 1 ? 0 : i % channels];
    const T value = image[stand_ins.sample(i)];
    const double half_move = std::abs(value / 2.0 - out[i] / 2.0);
    const bool is_spike = half_range > 0 && half_move > half_range && std::isfinite(half_move);
    out[i] = is_spike ? out[i] : value;
  };
  for_each(backend, "enhance.spikes", calm.size(), choose, 4);
  return calm;
}

template <class AnyBackend, Real T>
Planes<T> split_channels(const AnyBackend& backend, const Raster& raster, index_t channels,
                         Reals image, Check check, Presence presence) {
  const index_t pixels = raster.pixels();
  Planes<T> planes{raster, channels, backend.template allocate<T>(pixels * channels),
                   backend.template allocate<Tone>(channels), presence};
  Tone* const tones = planes.tones.data();
  find_ranges(backend, pixels, channels, image,
              [=] ZONO_ANYWHERE(index_t channel, double half_least, double half_greatest) {
                tones[channel] = tone_for(half_least, half_greatest);
              });

  const auto split = [=, values = planes.values.data()] ZONO_ANYWHERE(index_t i) {
    const index_t pixel = channels == 1 ? i : i / channels;
    const index_t channel = i - pixel * channels;
    const bool is_finite = std::isfinite(image[i]);
    if (!is_finite && presence[pixel]) {
      check.fail(i);
    }
    const double value = (image[i] - tones[channel].origin) / tones[channel].scale;
    values[channel * pixels + pixel] = is_finite ? static_cast<T>(value) : 0;
  };
  for_each(backend, "diffusion.split", pixels * channels, split, 4);
  return planes;
}

template <class AnyBackend, Real T>
void centre_channels(const AnyBackend& backend, Planes<T>& planes) {
  const index_t pixels = planes.raster.pixels();
  auto storage = backend.template allocate<T>(planes.channels);
  T* const means = storage.data();
  T* const values = planes.values.data();
  const auto term = [=] ZONO_ANYWHERE(index_t pixel, index_t channel) {
    return Sums{values[channel * pixels + pixel], 0};
  };
  const auto finish = [=, tones = planes.tones.data()]
      ZONO_ANYWHERE(index_t channel, const Sums& sums) {
        means[channel] = static_cast<T>(sums[0] / static_cast<double>(pixels));
        tones[channel].origin += tones[channel].scale * means[channel];
      };
  sum_channels(backend, "diffusion.mean", pixels, planes.channels, term, finish, Add());
  for_each(backend, "diffusion.centre", planes.values.size(),
           [=] ZONO_ANYWHERE(index_t i) { values[i] -= means[i / pixels]; });
}

template <class AnyBackend, Real T>
void merge_channels(const AnyBackend& backend, const Planes<T>& planes,
                    const std::optional<Difference>& added, RealOutput image, Check overflow) {
  const auto merge = [=, pixels = planes.raster.pixels(), channels = planes.channels,
                      values = planes.values.data(), tones = planes.tones.data(),
                      presence = planes.presence] ZONO_ANYWHERE(index_t i) {
    const index_t pixel = channels == 1 ? i : i / channels;
    const index_t channel = i - pixel * channels;
    const Tone tone = tones[channel];
    const double value = tone.origin + tone.scale * values[channel * pixels + pixel];
    if (added && !presence[pixel]) {
      image.store(i, added->whole[i]);
    } else if (!image.store(i, added ? value + (added->whole[i] - added->part[i]) : value)) {
      overflow.fail(i);
    }
  };
  for_each(backend, "diffusion.merge", planes.values.size(), merge, 4);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(without_spikes);
ZONO_FOR_THIS_BACKEND_AND_REALS(split_channels);
ZONO_FOR_THIS_BACKEND_AND_REALS(centre_channels);
ZONO_FOR_THIS_BACKEND_AND_REALS(merge_channels);

}  // namespace zono::image
