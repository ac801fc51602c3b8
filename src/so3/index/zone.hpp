#pragma once

// Where an index keeps its rows. Of a rotation's images under the symmetry it takes the one nearest
// to the identity, and of that one's two signs the one whose largest component is positive. That
// component names the row's chart, in which the other three are its coordinates.

#include <array>
#include <cstdint>
#include <numbers>

#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "so3/rotations.hpp"

namespace zono::so3 {

constexpr int kCharts = 4;

// Indexing would take a GPU's quaternion out of its registers, and choosing makes the host branch.

template <Real T>
ZONO_INLINE T component(const Quaternion<T>& q, int chart) {
  if constexpr (!kIsOnGpu) {
    return q[chart];
  }
  const T of_first_two = chart == 0 ? q[0] : q[1];
  const T of_last_two = chart == 2 ? q[2] : q[3];
  return chart < 2 ? of_first_two : of_last_two;
}

template <Real T>
ZONO_INLINE std::array<float, 3> coordinates(const Quaternion<T>& q, int chart) {
  if constexpr (!kIsOnGpu) {
    const auto along = [&](int axis) { return q[axis + static_cast<int>(chart <= axis)]; };
    return {static_cast<float>(along(0)), static_cast<float>(along(1)),
            static_cast<float>(along(2))};
  }
  return {static_cast<float>(chart > 0 ? q[0] : q[1]), static_cast<float>(chart > 1 ? q[1] : q[2]),
          static_cast<float>(chart > 2 ? q[2] : q[3])};
}

template <Real T>
ZONO_INLINE int chart_of(const Quaternion<T>& q) {
  const T largest = largest_magnitude(q);
  unsigned axes = 0;
  each<kCharts>([&](int i) { axes |= static_cast<unsigned>(std::abs(q[i]) >= largest) << i; });
  return lowest_bit(axes);
}

template <Real T>
ZONO_INLINE Quaternion<T> with_chart_sign(const Quaternion<T>& q) {
  return scaled(q, std::copysign(T{1}, component(q, chart_of(q))));
}

/// A bit for each chart in reach of the centre, and `kCharts` higher for each in reach of its
/// negative. A row's own component is its largest, and differences change by at most root 2 times
/// the gap.
template <Real T>
ZONO_INLINE unsigned charts_in_reach(const Quaternion<T>& centre, float reach) {
  const T least = largest_magnitude(centre) - std::numbers::sqrt2_v<float> * reach;
  unsigned charts = 0;
  each<kCharts>([&](int chart) {
    charts |= static_cast<unsigned>(centre[chart] >= least) << chart;
    charts |= static_cast<unsigned>(-centre[chart] >= least) << (kCharts + chart);
  });
  return charts;
}

template <Real T>
ZONO_INLINE bool is_in_reach_of_any_chart(const Quaternion<T>& centre, float reach) {
  return charts_in_reach(centre, reach) % (1U << kCharts) != 0;
}

/// No coordinate is larger.
constexpr float kChartExtent = 0.70711F;

/// The chart, and then the bits of the three coordinates in turn.
constexpr int kMortonBits = 62;

template <Real T>
ZONO_INLINE std::uint64_t morton_code(const Quaternion<T>& row) {
  constexpr int kAxisBits = 20;
  constexpr int kLast = (1 << kAxisBits) - 1;
  const int chart = chart_of(row);
  const std::array<float, 3> at = coordinates(row, chart);
  std::uint64_t code = static_cast<std::uint64_t>(chart) << (3 * kAxisBits);
  each<3>([&](int axis) {
    const auto step = static_cast<int>((at[axis] + kChartExtent) * (kLast / (2 * kChartExtent)));
    std::uint64_t bits = lesser(greater(step, 0), kLast);
    bits = (bits | bits << 32) & 0x001F00000000FFFF;
    bits = (bits | bits << 16) & 0x001F0000FF0000FF;
    bits = (bits | bits << 8) & 0x100F00F00F00F00F;
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3;
    bits = (bits | bits << 2) & 0x1249249249249249;
    code |= bits << (2 - axis);
  });
  return code;
}

template <Real T>
struct Zone {
  /// Takes a query to its images. The first member leaves it where it is.
  Group<T> images;

  /// Takes a row into the zone. It is trivial if the symmetry is too inexact to be relied on.
  Group<double> folds;

  /// Within this squared gap of one image of a query, a row is nearer to that than to any other.
  T unambiguous;

  /// For each chart, how far its coordinates go; 0 if rows seldom get there.
  std::array<std::array<float, 3>, kCharts> extents;

  ZONO_INLINE bool is_folded() const { return folds.size > 1; }

  ZONO_INLINE Quaternion<T> enter(const Rotations& rotations, index_t row) const {
    Quaternion<double> q = rotations.template read<T>(row).unit;
    if (is_folded()) {
      int nearest = 0;
      double closest = 0;
      for (int g = 0; g < folds.size; ++g) {
        const double closeness = std::abs(dot(q, folds.members[g]));
        nearest = closeness > closest ? g : nearest;
        closest = greater(closest, closeness);
      }
      q = q * conjugate(folds.members[nearest]);
    }
    return with_chart_sign(rounded<T>(q));
  }
};

}  // namespace zono::so3
