// One backward Euler step, through the sparse solvers.

#include <cmath>

#include "core/math/scalars.hpp"
#include "core/parallel/this_backend.hpp"
#include "image/diffusion/laplacian.hpp"
#include "zono/sparse.hpp"

namespace zono::image {
namespace {

/// I + time L. Each pixel lists its diagonal entry and its edges, which the reader adds up.
sparse::Matrix assemble(const ThisBackend& backend, const Laplacian& laplacian) {
  const LaplacianView view = laplacian.view();
  const int width = 2 * view.terms_per_pixel + 1;
  const index_t entries = view.pixels * width;
  auto row_array = backend.allocate<std::int32_t>(entries);
  auto column_array = backend.allocate<std::int32_t>(entries);
  auto value_array = backend.allocate<double>(entries);
  const auto list = [=, rows = row_array.data(), columns = column_array.data(),
                     values = value_array.data(),
                     diagonal = laplacian.diagonal.data()] ZONO_ANYWHERE(index_t pixel) {
    index_t entry = pixel * width;
    const auto add = [&](index_t other, double value) {
      rows[entry] = static_cast<std::int32_t>(greater(pixel, other));
      columns[entry] = static_cast<std::int32_t>(lesser(pixel, other));
      values[entry++] = value;
    };
    add(pixel, 1 + diagonal[pixel]);
    view.for_each_edge(pixel, [&](index_t other, double conductance) { add(other, -conductance); });
    while (entry < (pixel + 1) * width) {
      add(pixel, 0);
    }
  };
  for_each(backend, "diffusion.list", view.pixels, list, 4 * width);
  const sparse::Pattern<std::int32_t> pattern{sparse::Format::kCoo, view.pixels, row_array.view(),
                                              column_array.view(), sparse::Triangle::kLower};
  return {backend.context(), pattern, View<const double, 1>(value_array.view())};
}

}  // namespace

template <class AnyBackend, Real T>
void step_implicitly(const AnyBackend& backend, const Laplacian& laplacian, Planes<T>& planes) {
  // The inverse only takes means, so no error exceeds the greatest residual, nor that their norm.
  constexpr double kTolerance = 2e-5;
  if (laplacian.stiffness == 0) {
    return;
  }
  // After a long time little is left but the mean, whose rounding would swamp the residual.
  centre_channels(backend, planes);
  const Raster& raster = planes.raster;
  const Shape shape = {raster.pixels(), planes.channels};
  const Shape strides = {1, raster.pixels()};
  const sparse::Options options{
      .grid = Shape(raster.extents.begin(), raster.extents.begin() + raster.dimension),
      .rtol = kTolerance / std::sqrt(static_cast<double>(raster.pixels()))};
  auto solution = backend.template allocate<T>(planes.values.size());
  sparse::solve<T>(backend.context(), assemble(backend, laplacian),
                   {planes.values.data(), shape, strides}, {solution.data(), shape, strides},
                   options);
  planes.values = std::move(solution);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(step_implicitly);

}  // namespace zono::image
