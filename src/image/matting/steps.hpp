#pragma once

// The steps of photo smoothing and matting before and after the solve.

#include "image/matting/laplacian.hpp"

namespace zono::image {

/// `weight` D Y, with Y the padded image. Fails its check where that is not finite.
template <class AnyBackend>
Array<double, 1> weighted_pixels(const AnyBackend& backend, const Padded& image, double weight);

/// Writes the part of `padded` that lies inside the image's own edge.
template <class AnyBackend>
void crop(const AnyBackend& backend, const Padded& image, const double* padded, RealOutput out,
          Check overflow);

struct Trimap {
  Reals values;
  Check out_of_range;
  index_t area;
  double scale;
  double foreground;
  double background;
};

/// As in `Assembly`.
struct Unknowns {
  Array<std::int32_t, 1> pixels;
  Array<std::int32_t, 1> places;
};

template <class AnyBackend>
Unknowns find_unknowns(const AnyBackend& backend, const Trimap& trimap);

template <class AnyBackend>
void write_alpha(const AnyBackend& backend, const Unknowns& unknowns, const double* solution,
                 RealOutput alpha);

}  // namespace zono::image
