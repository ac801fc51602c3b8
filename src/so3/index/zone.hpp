#pragma once

// Where an index keeps its rows. Of a rotation's images under the symmetry it takes the one nearest
// to a pole, and of that one's two signs the one whose largest component is positive. That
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

/// An image and its negative are the views `first` and `first + 1`. Tells whether either is nearer
/// to the row than the view `own`, which has that `square`. Of those that are as near, the first
/// is.
template <Real T>
ZONO_INLINE bool has_nearer_sign(const Quaternion<T>& row, const Quaternion<T>& image, int first,
                                 int own, T square) {
  bool is_nearer = false;
  each<2>([&](int sign) {
    const T other = squared_gap(row, scaled(image, sign == 0 ? T{1} : T{-1}));
    is_nearer |= first + sign != own && (other < square || (other == square && first + sign < own));
  });
  return is_nearer;
}

/// The moves q -> h^-1 q g^-1.
template <Real T>
struct Moves {
  /// The h c g, for a pole c that no move leaves in place. An image is as far from c as q is from
  /// the move's. Without a symmetry on the left c is the identity, so these are the g.
  Group<T> poles;

  /// The h and the g of each; null without a symmetry on the left.
  const Quaternion<T>* lefts = nullptr;
  const Quaternion<T>* rights = nullptr;

  ZONO_INLINE Quaternion<T> apply(int move, const Quaternion<T>& q) const {
    return lefts == nullptr ? q * conjugate(poles.members[move])
                            : conjugate(lefts[move]) * q * conjugate(rights[move]);
  }
};

/// Where the coordinates of a chart lie.
struct Span {
  std::array<float, 3> middle;

  /// To either side; 0 if rows seldom get there.
  std::array<float, 3> extents;
};

template <Real T>
struct Zone {
  /// They take a query to its images. The first leaves it where it is.
  Moves<T> images;

  /// They take a row into the zone. There is only the identity if the symmetry is too inexact to
  /// be relied on.
  Moves<double> folds;

  /// Within this squared gap of one image of a query, a row is nearer to that than to any other.
  T unambiguous;

  std::array<Span, kCharts> spans;

  ZONO_INLINE bool is_folded() const { return folds.poles.size > 1; }
  ZONO_INLINE int image_count() const { return images.poles.size; }

  ZONO_INLINE Quaternion<T> image_of(int image, const Quaternion<T>& query) const {
    return image_count() == 1 ? query : images.apply(image, query);
  }

  ZONO_INLINE Quaternion<T> enter(const Rotations& rotations, index_t row) const {
    Quaternion<double> q = rotations.template read<T>(row).unit;
    if (is_folded()) {
      int nearest = 0;
      double closest = 0;
      for (int g = 0; g < folds.poles.size; ++g) {
        const double closeness = std::abs(dot(q, folds.poles.members[g]));
        nearest = closeness > closest ? g : nearest;
        closest = greater(closest, closeness);
      }
      q = folds.apply(nearest, q);
    }
    return with_chart_sign(rounded<T>(q));
  }
};

}  // namespace zono::so3
