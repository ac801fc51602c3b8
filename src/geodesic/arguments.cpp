#include "geodesic/arguments.hpp"

#include <algorithm>

namespace zono::geodesic {
namespace {

Shape last_of(const Shape& shape, index_t count) { return {shape.end() - count, shape.end()}; }

}  // namespace

bool Extents::fits(const Shape& shape, const Shape& tail) const {
  if (shape.size() != tail.size() + batch.size()) {
    return shape == tail;
  }
  return last_of(shape, std::ssize(tail)) == tail &&
         broadcast(without_last(shape, static_cast<int>(tail.size())), batch) == batch;
}

void Extents::require_fit(const char* name, const Shape& shape, const Shape& tail) const {
  if (!fits(shape, tail)) {
    throw_invalid(name, " must have shape ", format_shape(tail),
                  batch.empty() ? "" : " or, with the batch, " + format_shape(joined(batch, tail)),
                  ", not ", format_shape(shape));
  }
}

Extents Extents::of_points(const char* points, Shape batch, index_t d, const Shape& metric) {
  Extents extents{std::move(batch), {}};
  for (const bool is_cost : {false, true}) {
    const Shape item(is_cost ? 0 : 2, d);
    if (std::ssize(metric) >= d + std::ssize(item)) {
      extents.is_cost = is_cost;
      extents.grid = last_of(without_last(metric, static_cast<int>(item.size())), d);
      if (extents.fits(metric, joined(extents.grid, item))) {
        require_grid_size("metric", extents.grid);
        return extents;
      }
    }
  }
  throw_invalid(points, " have ", d, " coordinates, so metric must have ", d,
                " axes, or those and (", d, ", ", d, ")",
                extents.batch.empty()
                    ? ""
                    : ", after none or all of the batch axes " + format_shape(extents.batch),
                ", not the shape ", format_shape(metric));
}

Extents Extents::of_field(const char* name, const Shape& shape, std::optional<int> spatial_ndim,
                          const Shape& metric) {
  const int d = spatial_ndim.value_or(static_cast<int>(shape.size()));
  if (d < kMinDimension || d > kMaxDimension || d > std::ssize(shape)) {
    throw_invalid("the grid must be the last 2 to 6 axes of ", name, ", not ", d, " of ",
                  format_shape(shape), ": spatial_ndim says how many");
  }
  Extents extents{without_last(shape, d), last_of(shape, d)};
  require_grid_size(name, extents.grid);
  extents.is_cost = !extents.fits(metric, joined(extents.grid, {d, d}));
  if (extents.is_cost && !metric.empty() && !extents.fits(metric, extents.grid)) {
    throw_invalid("metric must be one number, or have the grid ", format_shape(extents.grid),
                  " of ", name, ", or that and (", d, ", ", d, "), not the shape ",
                  format_shape(metric), ". If ", name, " has batch axes, give spatial_ndim");
  }
  return extents;
}

void Extents::require_medium(const std::vector<double>& spacing, const std::vector<bool>& periodic,
                             const GivenShape& walls, const GivenShape& drift) const {
  const index_t d = dimension();
  if (const double least = std::ranges::min(one_for_each("spacing", spacing, d, "axes"));
      least <= 0) {
    throw_invalid("spacing must be positive, not ", least);
  }
  if (periodic.size() != 1 && std::ssize(periodic) != d) {
    throw_invalid("periodic must be one flag, or one for each of the ", d, " axes, not ",
                  periodic.size());
  }
  if (walls) {
    require_fit("walls", to_shape(walls), grid);
  }
  if (drift && to_shape(drift) != Shape{d}) {
    require_fit("drift, unless it is one vector,", to_shape(drift), joined(grid, {d}));
  }
}

bool Extents::is_empty(const char* points, index_t count) const {
  if (product(grid) == 0 && product(batch) > 0 && count > 0) {
    throw_invalid(points, " cannot lie in a grid of shape ", format_shape(grid));
  }
  return product(grid) == 0 || product(batch) == 0;
}

void require_options(const Options& options) {
  if (options.order != 1 && options.order != 2) {
    throw_invalid("order must be 1 or 2, not ", options.order);
  }
  if (!(options.limit > -kUnreached)) {
    throw_invalid("limit must be a number or inf, not ", options.limit);
  }
}

std::array<GivenShape, 2> shapes_of_sources(const Sources* sources) {
  std::array<GivenShape, 2> shapes;
  if (sources != nullptr) {
    shapes[std::holds_alternative<AnyView<const bool>>(*sources) ? 1 : 0] =
        std::visit([](const auto& view) { return given_shape(view); }, *sources);
  }
  return shapes;
}

Medium lay_out_medium(const Context& context, const Extents& extents,
                      const std::vector<double>& spacing, const std::vector<bool>& periodic) {
  const std::vector<double> steps = one_for_each("spacing", spacing, extents.dimension(), "axes");
  Medium medium{
      .grid = tile_grid(extents.grid, context.device.is_cuda() ? kGpuTileBits : kCpuTileBits),
      .spacing = std::ranges::max(steps),
      .is_cost = extents.is_cost};
  for (int axis = 0; axis < extents.dimension(); ++axis) {
    medium.stretch[axis] = steps[axis] / medium.spacing;
    medium.grid.periodic |= periodic[periodic.size() == 1 ? 0 : axis] ? 1U << axis : 0;
  }
  return medium;
}

}  // namespace zono::geodesic
