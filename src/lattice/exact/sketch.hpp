#pragma once

// Points are sorted and bounded by their *sketches*: their coordinates along a few orthonormal
// axes. Sketches are no further apart than their points, and along the principal axes not much
// nearer.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/math/scalars.hpp"
#include "lattice/exact/sweep.hpp"

namespace zono::lattice::exact {

using Sketch = std::array<double, kSketchAxes>;

struct Projection {
  const Sketch* columns;  ///< One for each coordinate.
  int dimension;
  Sketch centre;

  template <Real T>
  ZONO_INLINE Sketch operator()(const T* coordinates, index_t stride) const {
    Sketch sketch{};
    for (int i = 0; i < dimension; ++i) {
      const double coordinate = coordinates[i * stride];
      each<kSketchAxes>([&](int axis) { sketch[axis] += coordinate * columns[i][axis]; });
    }
    each<kSketchAxes>([&](int axis) { sketch[axis] -= centre[axis]; });
    return sketch;
  }
};

/// A Morton curve, whose axes may have different numbers of bits.
struct MortonCurve {
  Sketch lower;
  Sketch cells_per_sigma;
  Sketch last_cell;
  std::array<std::uint64_t, kSketchAxes> masks;  ///< The bits of a key that each axis has.
  int bits;

  /// What lies outside, or is no number, goes to a cell at the border.
  ZONO_INLINE std::uint64_t key(const Sketch& sketch) const {
    std::uint64_t key = 0;
    each<kSketchAxes>([&](int axis) {
      const double at = (sketch[axis] - lower[axis]) * cells_per_sigma[axis];
      auto cell = static_cast<std::uint64_t>(at > 0 ? lesser(at, last_cell[axis]) : 0);
      for (std::uint64_t mask = masks[axis]; cell != 0; mask &= mask - 1, cell >>= 1) {
        key |= (cell & 1) != 0 ? mask & (~mask + 1) : 0;
      }
    });
    return key;
  }
};

struct SketchPlan {
  std::vector<Sketch> columns;
  Sketch centre;
  MortonCurve curve;
};

/// From the rows of a sample of the points.
SketchPlan plan_sketches(std::span<const double> sample, int dimension, int most_bits);

}  // namespace zono::lattice::exact
