#pragma once

// What each point adds to the gradient to the positions. docs/lattice.md has the formulas.

#include <array>
#include <cmath>

#include "core/parallel/team.hpp"
#include "lattice/steps.hpp"

namespace zono::lattice {

template <class Size, Real T>
struct MomentWeights {
  Size size;
  Geometry geometry;
  Points<T> points;
  CornersView<T> corners;
  index_t entries;
  T* out;

  ZONO_INLINE void operator()(index_t slot) const {
    // A slot beyond the edge has weights of zero, so any point will do for it.
    const index_t point = std::max<index_t>(corners.tiling.point(slot), 0);
    const auto simplex = geometry.locate(size, points, point);
    for (int k = 0; k < size(); ++k) {
      std::array<double, Size::kMost> step{};
      size.each([&](int i) { step[i] = simplex.from_corner(k, i, size() - 1); });
      const auto along_axes = geometry.pull_back(size, step);
      const index_t entry = corners.entry(slot, k);
      const double weight = Geometry::kInverseOverTranspose * corners.weights[entry];
      size.each_but_last([&](int axis) {
        out[axis * entries + entry] = static_cast<T>(weight * along_axes[axis]);
      });
    }
  }
};

/// Dots a point's signal with the field at its corners; see `Slopes`.
template <class Size, int kPackSize, bool kHasMoments, Real T>
struct MeasureSlopes {
  using Values = Pack<T, kPackSize>;
  template <class U>
  using PerCorner = std::array<U, Size::kMost>;

  Size size;
  Role<T> role;
  Normalization<T> normalization;
  Slopes<T> slopes;
  int team_bits;

  /// The plain channels only, for the first plane corner by corner and for the others interpolated.
  ZONO_INLINE void dot_channels(const Team& team, index_t point, const PerCorner<const T*>& rows,
                                const PerCorner<T>& weights, PerCorner<T>& heights,
                                [[maybe_unused]] PerCorner<T>& moments) const {
    for (int first = team.rank() * kPackSize; role.signal.plain_from(first) > 0;
         first += team.size() * kPackSize) {
      const auto own = role.signal.template load<kPackSize>(point, first);
      size.each([&](int k) { heights[k] += own.dot(Values::load(rows[k] + first)); });
      if constexpr (kHasMoments) {
        size.each_but_last([&](int axis) {
          const int at = (axis + 1) * role.field.width + first;
          Values sum{};
          size.each([&](int k) { sum.add(weights[k], Values::load(rows[k] + at)); });
          moments[axis] += own.dot(sum);
        });
      }
    }
    team.sum(heights);
    if constexpr (kHasMoments) {
      team.sum(moments);
    }
  }

  ZONO_INLINE void operator()(index_t thread) const {
    const Team team(thread, team_bits);
    const index_t slot = team.item();
    const CornersView<T>& corners = role.corners;
    const index_t point = corners.tiling.point(slot);
    if (point < 0) {
      return;
    }
    const std::uint32_t* vertices = corners.vertices_of_tile(corners.tiling.tile_of(slot));
    const index_t entry = corners.entry(slot, 0);
    PerCorner<const T*> rows{};
    PerCorner<T> weights{};
    size.each([&](int k) {
      rows[k] = role.field.row(vertices[corners.locals[entry + k * kGroup]]);
      weights[k] = corners.weights[entry + k * kGroup];
    });
    PerCorner<T> heights{};
    PerCorner<T> moments{};
    if (slopes.heights != nullptr) {
      dot_channels(team, point, rows, weights, heights, moments);
    }
    if (team.rank() != 0) {
      return;
    }

    const auto interpolate = [&](int column) {
      T sum = 0;
      size.each([&](int k) { sum = multiply_add(weights[k], rows[k][column], sum); });
      return sum;
    };
    T factor = 1;
    T extra = 1;
    if (normalization.factors != nullptr) {
      T dot = 0;
      size.each([&](int k) { dot += weights[k] * heights[k]; });
      factor = inverse_or_zero(interpolate(role.extra_column));
      extra = -dot * factor * factor;
      normalization.factors[point] = factor;
      normalization.extras[point] = extra;
    }
    if (slopes.heights == nullptr) {
      return;
    }

    const bool has_extra = role.extra_column >= 0;
    size.each([&](int k) {
      heights[k] = factor * heights[k] + (has_extra ? extra * rows[k][role.extra_column] : 0);
      heights[k] += slopes.accumulate ? slopes.heights[entry + k * kGroup] : 0;
    });
    if constexpr (kHasMoments) {
      size.each_but_last([&](int axis) {
        const int column = (axis + 1) * role.field.width + role.extra_column;
        moments[axis] = factor * moments[axis] + (has_extra ? extra * interpolate(column) : 0);
        moments[axis] += slopes.accumulate ? slopes.moments[entry + axis * kGroup] : 0;
      });
      size.each_but_last([&](int axis) { slopes.moments[entry + axis * kGroup] = moments[axis]; });
    }
    size.each([&](int k) { slopes.heights[entry + k * kGroup] = heights[k]; });
  }
};

template <class Size, Real T>
struct PositionGradientOfPoint {
  using Vector = std::array<double, Size::kMost>;

  Size size;
  Geometry geometry;
  Points<T> points;
  CornersView<T> corners;
  Slopes<T> slopes;
  PositionOutput<T> output;

  /// Raising y_i moves weight from the corner after its step to the corner before.
  ZONO_INLINE Vector exact(index_t entry, const Simplex<Size::kMost>& simplex) const {
    const int dimension = size() - 1;
    const T* heights = slopes.heights + entry;
    Vector gradient{};
    size.each([&](int i) {
      const int before = dimension - simplex.rank[i];
      const int after = before == dimension ? 0 : before + 1;
      gradient[i] = heights[before * kGroup] - heights[after * kGroup];
    });
    return geometry.pull_back(size, gradient);
  }

  /// The field's moment about the point: its moments about the corners, shifted by the steps
  /// between.
  ZONO_INLINE Vector gaussian(index_t entry, const Simplex<Size::kMost>& simplex) const {
    Vector shift{};
    for (int k = 0; k < size(); ++k) {
      const double mass = corners.weights[entry + k * kGroup] * slopes.heights[entry + k * kGroup];
      size.each([&](int i) {
        shift[i] = multiply_add(mass, simplex.from_corner(k, i, size() - 1), shift[i]);
      });
    }
    Vector gradient = geometry.pull_back(size, shift);
    size.each_but_last([&](int axis) {
      gradient[axis] =
          slopes.moments[entry + axis * kGroup] - Geometry::kInverseOverTranspose * gradient[axis];
    });
    return gradient;
  }

  /// A position is x / sigma. An item's Gaussian gradients sum to zero, so any origin will do, and
  /// one of its own points loses the fewest digits.
  ZONO_INLINE void write_stretches(index_t point, const Vector& gradient) const {
    const Vector position = points.load(size, point);
    const Vector origin = points.load(size, points.item_of(point) * points.per_item);
    size.each_but_last([&](int axis) {
      output.stretches[point * (size() - 1) + axis] =
          static_cast<T>((origin[axis] - position[axis]) * gradient[axis]);
    });
  }

  ZONO_INLINE void operator()(index_t slot) const {
    const index_t point = corners.tiling.point(slot);
    if (point < 0) {
      return;
    }
    const auto simplex = geometry.locate(size, points, point);
    const index_t entry = corners.entry(slot, 0);
    const Vector gradient =
        slopes.moments == nullptr ? exact(entry, simplex) : gaussian(entry, simplex);
    if (output.stretches != nullptr) {
      write_stretches(point, gradient);
      return;
    }
    T* out = output.data + point * points.stored_axes();
    size.each_but_last([&](int axis) {
      if (axis >= points.grid_axes) {
        T& cell = out[axis - points.grid_axes];
        const auto term = static_cast<T>(points.in_sigmas(axis, output.scale * gradient[axis]));
        const T sum = output.accumulate ? cell + term : term;
        if (!std::isfinite(sum)) {
          output.overflow.fail(0);
        }
        cell = sum;
      }
    });
  }
};

}  // namespace zono::lattice
