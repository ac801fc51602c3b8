#include "lattice/geometry.hpp"

#include <algorithm>
#include <bit>
#include <numbers>

// Field k of a key holds z_k - z_(k+1) and may overflow into the next. Two vertices whose earlier
// fields agree differ in field k by their distance along axis k, times `units_per_sigma`. So if the
// box's span fits each field, the lowest field in which two vertices differ shows it.
namespace zono::lattice {
namespace {

// In units of a field: a corner is within 1 of its point, and a neighbour within 1 of its vertex.
constexpr double kQueryReach = 2.01;
constexpr double kMargin = kQueryReach + 2.01;

double scale_of(int axis) { return std::sqrt(2.0 / (3 * (axis + 1) * (axis + 2))); }

double units_per_sigma(int axis) { return (axis + 2) * scale_of(axis); }

int field_bits(const Box& box, int axis) {
  const double span = std::max(box.upper(axis) - box.lower(axis), 0.0) * units_per_sigma(axis);
  return std::bit_width(static_cast<std::uint32_t>(span + kMargin));
}

/// With the lowest bit, which stays zero.
int item_bits(index_t items) {
  return 1 + std::bit_width(static_cast<std::uint64_t>(std::max<index_t>(items - 1, 0)));
}

}  // namespace

Geometry::Geometry(int dimension, const Box& box, index_t items) : dimension(dimension), words(1) {
  int shift = item_bits(items);
  for (int axis = 0; axis < dimension; ++axis) {
    scale[axis] = scale_of(axis);
    // A query beyond the limit counts as far, so that it gets checked.
    const double limit = std::max({kMaxCoordinate, box.upper(axis), -box.lower(axis)});
    lower[axis] = std::max(box.lower(axis) - kQueryReach / units_per_sigma(axis), -limit);
    upper[axis] = std::min(box.upper(axis) + kQueryReach / units_per_sigma(axis), limit);

    const int bits = field_bits(box, axis);
    if (shift + bits > 64) {
      ++words;
      shift = 0;
    }
    unit[words - 1][axis] += std::uint64_t{1} << shift;
    unit[words - 1][axis + 1] -= std::uint64_t{1} << shift;
    shift += bits;
  }
}

Geometry Geometry::confined_to(const Box& box) const {
  Geometry confined = *this;
  for (int axis = 0; axis < dimension; ++axis) {
    confined.lower[axis] = box.lower(axis);
    confined.upper[axis] = box.upper(axis);
  }
  return confined;
}

std::optional<Box> guess_box(Box box, int known_axes, int dimension, index_t items) {
  constexpr int kLeastBits = 9;  // About 250 sigmas each way.
  constexpr int kMostBits = 23;  // Within `kMaxCoordinate`.
  int spare = 64 - item_bits(items);
  for (int axis = 0; axis < known_axes; ++axis) {
    spare -= field_bits(box, axis);
  }
  for (int axis = dimension - 1; axis >= known_axes; --axis) {
    const int bits = std::min(spare / (axis - known_axes + 1), kMostBits);
    if (bits < kLeastBits) {
      return std::nullopt;
    }
    const double radius = std::floor(((1 << bits) - kMargin - 1) / (2 * units_per_sigma(axis)));
    box.include(axis, -radius, radius);
    spare -= bits;
  }
  return box;
}

double gaussian_scale(int dimension) {
  return std::sqrt(dimension + 1) * std::pow(4 * std::numbers::pi / 3, dimension / 2.0) /
         std::pow(2, dimension + 1);
}

}  // namespace zono::lattice
