#pragma once

// A pixel that hardly conducts stops the heat that its neighbours send across it.

#include "core/math/scalars.hpp"
#include "core/math/small_size.hpp"
#include "image/diffusion/planes.hpp"
#include "voronoi/segment.hpp"

namespace zono::image {

/// A term's weight is at most this many times what a pixel on its way would allow. So tensors whose
/// eigenvalues all lie within this factor keep their weights.
constexpr double kInsulatingContrast = 100;

/// Entry (i, j) of a pixel lies at `pixel * pixel_stride + places[i][j]`.
struct TensorField {
  Reals entries;
  index_t pixel_stride;
  std::array<std::array<index_t, 3>, 3> places;

  ZONO_INLINE index_t place(index_t pixel, int i, int j) const {
    return pixel * pixel_stride + places[i][j];
  }
};

/// The most weight for the edge from `at` to `at + offset`, both inside. Since D is the sum of its
/// terms, e^T D e >= weight |e|^4 for each of them; this asks as much of every pixel that is
/// touched. It is rarely called, so its arguments are copies and it stays out of line.
template <int d>
ZONO_HOST_DEVICE __attribute__((noinline)) double greatest_weight(TensorField field, Raster raster,
                                                                  Coordinates at,
                                                                  Coordinates offset) {
  double squared_length = 0;
  each<d>([&](int i) { squared_length += static_cast<double>(offset[i]) * offset[i]; });
  double least = std::numeric_limits<double>::infinity();
  voronoi::any_touched(SmallSize<d, true>(d), at, offset, [&](const Coordinates& touched) {
    double along = 0;
    each<d, d>([&](int i, int j) {
      const double share = offset[i] / squared_length * offset[j];
      along += share * field.entries[field.place(raster.index_of(touched), i, j)];
    });
    least = lesser(least, along);
    return false;
  });
  return greater(least, 0.0) / squared_length * kInsulatingContrast;
}

/// H^-1 D H^-1 for tensors that lie one after the other, with H the spacing over the finest.
template <class AnyBackend>
Array<double, 1> in_pixels(const AnyBackend& backend, Reals tensors, index_t count, int dimension,
                           const Spacing& spacing);

/// False only if all eigenvalues of the field lie within `kInsulatingContrast`. Waits once.
template <class AnyBackend>
bool may_insulate(const AnyBackend& backend, const TensorField& field, const Raster& raster);

}  // namespace zono::image
