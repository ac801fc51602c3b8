#pragma once

// Defines `GradientSteps`. Each back end includes this once, and instantiates it.
// docs/lattice.md has the formulas.

#include <array>
#include <cmath>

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

template <class Size, int kPackSize, Real T>
struct CornerDots {
  Size size;
  Role<T> role;
  index_t entries;
  int planes;
  T* out;

  ZONO_INLINE void operator()(index_t slot) const {
    const CornersView<T>& corners = role.corners;
    const index_t point = corners.tiling.point(slot);
    if (point < 0) {
      return;
    }
    const std::uint32_t* vertices = corners.vertices_of_tile(corners.tiling.tile_of(slot));
    std::array<const T*, Size::kMost> rows{};
    size.each(
        [&](int k) { rows[k] = role.field.row(vertices[corners.locals[corners.entry(slot, k)]]); });

    const index_t channels = role.signal.channels;
    const T* signal = role.signal.rows.data + point * channels;
    for (int plane = 0; plane < planes; ++plane) {
      std::array<T, Size::kMost> dots{};
      for (index_t first = 0; first < channels; first += kPackSize) {
        std::array<T, kPackSize> own{};
        ZONO_UNROLL
        for (int i = 0; i < kPackSize; ++i) {
          own[i] = first + i < channels ? signal[first + i] : 0;
        }
        size.each([&](int k) {
          const auto pack = Pack<T, kPackSize>::load(rows[k] + plane * role.field.width + first);
          ZONO_UNROLL
          for (int i = 0; i < kPackSize; ++i) {
            dots[k] += own[i] * pack.lanes[i];
          }
        });
      }
      size.each([&](int k) { out[plane * entries + corners.entry(slot, k)] = dots[k]; });
    }
  }
};

template <Real T>
struct UndoNormalization {
  CornersView<T> corners;
  FieldView<const T> field;
  index_t ones;
  const T* dots;
  T* factors;
  T* extras;

  ZONO_INLINE void operator()(index_t slot) const {
    const index_t point = corners.tiling.point(slot);
    if (point < 0) {
      return;
    }
    const std::uint32_t* vertices = corners.vertices_of_tile(corners.tiling.tile_of(slot));
    T total = 0;
    T dot = 0;
    for (int k = 0; k < corners.per_point; ++k) {
      const index_t entry = corners.entry(slot, k);
      total += corners.weights[entry] * field.row(vertices[corners.locals[entry]])[ones];
      dot += dots == nullptr ? 0 : corners.weights[entry] * dots[entry];
    }
    const T factor = total == 0 ? 0 : 1 / total;
    factors[point] = factor;
    extras[point] = -dot * factor * factor;
  }
};

template <class Size, Real T>
struct PositionGradientOfPoint {
  using Vector = std::array<double, Size::kMost>;

  Size size;
  Geometry geometry;
  Points<T> points;
  Role<T> role;
  index_t entries;
  const T* dots;
  PositionOutput<T> output;

  /// The whole signal, with its factor and extra channel, dotted with one plane at corner k.
  ZONO_INLINE T height(index_t slot, index_t point, int plane, int k) const {
    const CornersView<T>& corners = role.corners;
    const index_t entry = corners.entry(slot, k);
    T height = role.signal.factor(point) * dots[plane * entries + entry];
    if (role.signal.has_extra) {
      const std::uint32_t* vertices = corners.vertices_of_tile(corners.tiling.tile_of(slot));
      const T* row = role.field.plane(plane).row(vertices[corners.locals[entry]]);
      height += role.signal.extra(point) * row[role.signal.channels];
    }
    return height;
  }

  /// Raising y_i moves weight from the corner after its step to the corner before.
  ZONO_INLINE Vector exact(index_t slot, index_t point, const Simplex<Size::kMost>& simplex) const {
    const int dimension = size() - 1;
    Vector gradient{};
    size.each([&](int k) {
      const double h = height(slot, point, 0, k);
      size.each([&](int i) {
        const int before = dimension - simplex.rank[i];
        const int after = before == dimension ? 0 : before + 1;
        gradient[i] += k == before ? h : (k == after ? -h : 0);
      });
    });
    return geometry.pull_back(size, gradient);
  }

  /// The field's moment about the point: its moments about the corners, shifted by the steps
  /// between.
  ZONO_INLINE Vector gaussian(index_t slot, index_t point,
                              const Simplex<Size::kMost>& simplex) const {
    Vector shift{};
    Vector moments{};
    for (int k = 0; k < size(); ++k) {
      const double weight = role.corners.weights[role.corners.entry(slot, k)];
      const double mass = weight * height(slot, point, 0, k);
      size.each([&](int i) { shift[i] += mass * simplex.from_corner(k, i, size() - 1); });
      size.each_but_last(
          [&](int axis) { moments[axis] += weight * height(slot, point, axis + 1, k); });
    }
    shift = geometry.pull_back(size, shift);
    size.each_but_last(
        [&](int axis) { moments[axis] -= Geometry::kInverseOverTranspose * shift[axis]; });
    return moments;
  }

  ZONO_INLINE void operator()(index_t slot) const {
    const index_t point = role.corners.tiling.point(slot);
    if (point < 0) {
      return;
    }
    const auto simplex = geometry.locate(size, points, point);
    const bool has_moments = role.field.stride > role.field.width;
    const Vector gradient =
        has_moments ? gaussian(slot, point, simplex) : exact(slot, point, simplex);
    T* out = output.data + point * points.stored_axes();
    size.each_but_last([&](int axis) {
      if (axis >= points.grid_axes) {
        T& cell = out[axis - points.grid_axes];
        const auto term = static_cast<T>(points.in_sigmas(axis, output.scale * gradient[axis]));
        cell = output.accumulate ? cell + term : term;
        if (!std::isfinite(cell)) {
          output.overflow.fail(0);
        }
      }
    });
  }
};

template <class AnyBackend, Real T>
Array<T, 1> GradientSteps<AnyBackend, T>::moment_weights(const AnyBackend& backend,
                                                         const Geometry& geometry,
                                                         const Points<T>& points,
                                                         const Corners<T>& corners) {
  auto weights = backend.template allocate<T>(geometry.dimension * corners.entries());
  with_corners(geometry.dimension, [&]<class Size>(Size size) {
    const MomentWeights<Size, T> body{size,           geometry,          points,
                                      corners.view(), corners.entries(), weights.data()};
    for_each(backend, "lattice.moment_weights", corners.tiling.slots(), body, size() * size());
  });
  return weights;
}

template <class AnyBackend, Real T>
Array<T, 1> GradientSteps<AnyBackend, T>::corner_dots(const AnyBackend& backend,
                                                      const Role<T>& role) {
  const index_t slots = role.corners.tiling.slots();
  const index_t entries = slots * role.corners.per_point;
  const auto planes = static_cast<int>(role.field.stride / role.field.width);
  auto dots = backend.template allocate<T>(planes * entries);
  with_corners(role.corners.per_point - 1, [&]<class Size>(Size size) {
    with_pack_size(role.field.width, [&]<int kPackSize>() {
      const CornerDots<Size, kPackSize, T> body{size, role, entries, planes, dots.data()};
      for_each(backend, "lattice.corner_dots", slots, body, size() * role.field.stride);
    });
  });
  return dots;
}

template <class AnyBackend, Real T>
void GradientSteps<AnyBackend, T>::undo_normalization(const AnyBackend& backend,
                                                      const Role<T>& role, index_t ones,
                                                      const T* dots, T* factors, T* extras) {
  const UndoNormalization<T> body{role.corners, role.field, ones, dots, factors, extras};
  for_each(backend, "lattice.undo_normalization", role.corners.tiling.slots(), body,
           role.corners.per_point);
}

template <class AnyBackend, Real T>
void GradientSteps<AnyBackend, T>::position_gradient(const AnyBackend& backend,
                                                     const Geometry& geometry,
                                                     const Points<T>& points, const Role<T>& role,
                                                     const T* dots,
                                                     const PositionOutput<T>& output) {
  const index_t slots = role.corners.tiling.slots();
  with_corners(geometry.dimension, [&]<class Size>(Size size) {
    const PositionGradientOfPoint<Size, T> body{size,           geometry, points, role,
                                                slots * size(), dots,     output};
    for_each(backend, "lattice.position_gradient", slots, body, size() * size());
  });
}

}  // namespace zono::lattice
