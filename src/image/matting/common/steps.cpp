#include "image/matting/steps.hpp"

#include <cmath>

#include "core/parallel/this_backend.hpp"

namespace zono::image {
namespace {

/// 1, 0, or -1 if the pixel is unknown.
ZONO_INLINE int known_value(const Trimap& trimap, index_t pixel) {
  const double value = trimap.values[pixel] / trimap.scale;
  if (std::isnan(value) || value < 0 || value > 1) {
    trimap.out_of_range.fail(pixel);
  }
  if (value >= trimap.foreground) {
    return 1;
  }
  return value <= trimap.background ? 0 : -1;
}

}  // namespace

template <class AnyBackend>
Array<double, 1> weighted_pixels(const AnyBackend& backend, const Padded& image, double weight) {
  auto result = backend.template allocate<double>(image.area() * image.channels);
  const auto weigh = [=, out = result.data()] ZONO_ANYWHERE(index_t i) {
    const auto pixel = static_cast<int>(i / image.channels);
    const int y = pixel / image.width();
    const int x = pixel % image.width();
    const index_t offset = image.offset(y, x) + i % image.channels;
    if (!std::isfinite(image.pixels[offset])) {
      image.check.fail(offset);
    }
    out[i] = weight * windows_over(y, x, image.height(), image.width()) * image.pixels[offset];
  };
  for_each(backend, "matting.weigh", result.size(), weigh, 8);
  return result;
}

template <class AnyBackend>
void crop(const AnyBackend& backend, const Padded& image, const double* padded, RealOutput out,
          Check overflow) {
  const index_t line = image.own_width * image.channels;
  const auto copy = [=] ZONO_ANYWHERE(index_t i) {
    const index_t corner = (i / line + image.padding) * image.width() + image.padding;
    if (!out.store(i, padded[corner * image.channels + i % line])) {
      overflow.fail(i);
    }
  };
  for_each(backend, "matting.crop", image.own_height * line, copy, 4);
}

template <class AnyBackend>
Unknowns find_unknowns(const AnyBackend& backend, const Trimap& trimap) {
  const auto ranks = lay_out(backend, "matting.unknowns", trimap.area,
                             [=] ZONO_ANYWHERE(index_t i) { return known_value(trimap, i) < 0; });
  Unknowns unknowns{backend.template allocate<std::int32_t>(total_of(backend, ranks)),
                    backend.template allocate<std::int32_t>(trimap.area)};
  const auto list = [=, rank = ranks.data(), pixels = unknowns.pixels.data(),
                     places = unknowns.places.data()] ZONO_ANYWHERE(index_t pixel) {
    const int known = known_value(trimap, pixel);
    places[pixel] = known < 0 ? static_cast<std::int32_t>(rank[pixel]) : -1 - known;
    if (known < 0) {
      pixels[rank[pixel]] = static_cast<std::int32_t>(pixel);
    }
  };
  for_each(backend, "matting.places", trimap.area, list, 4);
  return unknowns;
}

template <class AnyBackend>
void write_alpha(const AnyBackend& backend, const Unknowns& unknowns, const double* solution,
                 RealOutput alpha) {
  const auto write = [=, places = unknowns.places.data()] ZONO_ANYWHERE(index_t pixel) {
    const std::int32_t place = places[pixel];
    alpha.store(pixel, place < 0 ? -1 - place : std::fmin(std::fmax(solution[place], 0.0), 1.0));
  };
  for_each(backend, "matting.alpha", unknowns.places.size(), write, 4);
}

ZONO_FOR_THIS_BACKEND(weighted_pixels);
ZONO_FOR_THIS_BACKEND(crop);
ZONO_FOR_THIS_BACKEND(find_unknowns);
ZONO_FOR_THIS_BACKEND(write_alpha);

}  // namespace zono::image
