#include "lattice/geometry.hpp"

#include <algorithm>
#include <bit>
#include <numbers>

namespace zono::lattice {

// Field k of a key holds z_k - z_(k+1) and may overflow into the next. Two vertices whose earlier
// fields agree differ in field k by their distance along axis k, times (k + 2) scale_k. So if that
// span of the box fits the field, the lowest field in which two vertices differ shows it.
Geometry::Geometry(int dimension, const Box& box, index_t items) : dimension(dimension), words(1) {
  // In units of a field: a corner is within 1 of its point, and a neighbour within 1 of its vertex.
  constexpr double kQueryReach = 2.01;
  constexpr double kMargin = kQueryReach + 2.01;

  int shift = 1 + std::bit_width(static_cast<std::uint64_t>(std::max<index_t>(items - 1, 0)));
  for (int axis = 0; axis < dimension; ++axis) {
    scale[axis] = std::sqrt(2.0 / (3 * (axis + 1) * (axis + 2)));
    const double units_per_sigma = (axis + 2) * scale[axis];
    // A query beyond the limit counts as far, so that it gets checked.
    const double limit = std::max({kMaxCoordinate, box.upper(axis), -box.lower(axis)});
    lower[axis] = std::max(box.lower(axis) - kQueryReach / units_per_sigma, -limit);
    upper[axis] = std::min(box.upper(axis) + kQueryReach / units_per_sigma, limit);

    const double span = std::max(box.upper(axis) - box.lower(axis), 0.0) * units_per_sigma;
    const int bits = std::bit_width(static_cast<std::uint32_t>(span + kMargin));
    if (shift + bits > 64) {
      ++words;
      shift = 0;
    }
    unit[words - 1][axis] += std::uint64_t{1} << shift;
    unit[words - 1][axis + 1] -= std::uint64_t{1} << shift;
    shift += bits;
  }
}

double gaussian_scale(int dimension) {
  return std::sqrt(dimension + 1) * std::pow(4 * std::numbers::pi / 3, dimension / 2.0) /
         std::pow(2, dimension + 1);
}

}  // namespace zono::lattice
