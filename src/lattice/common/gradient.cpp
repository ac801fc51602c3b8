// The steps of the gradient to the positions.

#include "core/parallel/reduce.hpp"
#include "lattice/slopes.hpp"

namespace zono::lattice {

template <class AnyBackend, Real T>
Array<T, 1> weigh_moments(const AnyBackend& backend, const Geometry& geometry,
                          const Points<T>& points, const Corners<T>& corners) {
  auto weights = backend.template allocate<T>(geometry.dimension * corners.entries());
  with_corners(geometry.dimension, [&]<class Size>(Size size) {
    const MomentWeights<Size, T> body{size,           geometry,          points,
                                      corners.view(), corners.entries(), weights.data()};
    for_each(backend, "lattice.moment_weights", corners.tiling.slots(), body, size() * size());
  });
  return weights;
}

template <class AnyBackend, Real T>
void position_gradient(const AnyBackend& backend, const Geometry& geometry, const Points<T>& points,
                       const Corners<T>& corners, const Slopes<T>& slopes,
                       const PositionOutput<T>& output) {
  with_corners(geometry.dimension, [&]<class Size>(Size size) {
    const PositionGradientOfPoint<Size, T> body{size,           geometry, points,
                                                corners.view(), slopes,   output};
    for_each(backend, "lattice.position_gradient", corners.tiling.slots(), body, size() * size());
  });
}

template <class AnyBackend, Real T>
void add_sigma_gradient(const AnyBackend& backend, const Geometry& geometry,
                        const Points<T>& points, const Corners<T>& corners, const Slopes<T>& slopes,
                        T scale, double* d_log_sigmas) {
  const index_t dimension = geometry.dimension;
  auto stretches = backend.template allocate<T>(points.count * dimension);
  position_gradient(backend, geometry, points, corners, slopes,
                    PositionOutput<T>{nullptr, false, scale, {}, stretches.data()});
  sum_channels(
      backend, "lattice.d_sigmas", points.count, points.count == 0 ? 0 : dimension,
      [=, shares = stretches.data()] ZONO_ANYWHERE(index_t point, index_t axis) {
        return Sums{shares[point * dimension + axis], 0};
      },
      [=] ZONO_ANYWHERE(index_t axis, const Sums& sums) { d_log_sigmas[axis] += scale * sums[0]; },
      Add());
}

ZONO_FOR_THIS_BACKEND_AND_REALS(add_sigma_gradient);
ZONO_FOR_THIS_BACKEND_AND_REALS(weigh_moments);
ZONO_FOR_THIS_BACKEND_AND_REALS(position_gradient);

}  // namespace zono::lattice
