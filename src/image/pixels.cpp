#include "image/pixels.hpp"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/runtime/text.hpp"

namespace zono::image {
namespace {

Shape without_axis(Shape shape, index_t axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

}  // namespace

std::vector<double> sigmas(const char* name, const std::vector<double>& numbers, index_t count,
                           const char* each) {
  for (const double sigma : numbers) {
    if (!(sigma > 0)) {
      throw_invalid(name, " must be positive, not ", sigma);
    }
  }
  return one_for_each(name, numbers, count, each);
}

ImageAxes::ImageAxes(const char* name, const Shape& shape, std::optional<int> channel_axis,
                     std::optional<int> spatial_ndim)
    : name_(name) {
  const auto rank = static_cast<int>(shape.size());
  Shape others = shape;
  if (channel_axis) {
    if (*channel_axis < -rank || *channel_axis >= rank) {
      throw_invalid("channel_axis is ", *channel_axis, ", but ", name, " has shape ",
                    format_shape(shape));
    }
    const int axis = (*channel_axis + rank) % rank;
    channels_ = shape[axis];
    axes_after_channels_ = rank - 1 - axis;
    others = without_axis(shape, axis);
  }
  const auto available = static_cast<int>(others.size());
  const int spatial = spatial_ndim.value_or(channel_axis ? 2 : std::max(available, 1));
  if (spatial < 1) {
    throw_invalid("spatial_ndim must be at least 1, not ", spatial);
  }
  if (spatial > available) {
    throw_invalid(name, " of shape ", format_shape(shape),
                  " has too few axes for spatial_ndim=", spatial,
                  channel_axis ? " and a channel_axis" : "");
  }
  batch_ = without_last(others, spatial);
  spatial_.assign(others.end() - spatial, others.end());
}

bool ImageAxes::fits(const Shape& other_axes) const {
  const auto spatial = static_cast<int>(spatial_.size());
  return other_axes.size() >= spatial_.size() &&
         std::equal(spatial_.begin(), spatial_.end(), other_axes.end() - spatial) &&
         broadcast(without_last(other_axes, spatial), batch_) == batch_;
}

ImageAxes ImageAxes::of_guide(const char* name, const Shape& guide) const {
  ImageAxes axes = *this;
  axes.name_ = name;
  if (fits(guide)) {
    axes.channels_ = 1;
    axes.axes_after_channels_ = std::nullopt;
    return axes;
  }
  const int axes_after = axes_after_channels_.value_or(0);
  const index_t axis = std::ssize(guide) - 1 - axes_after;
  if (axis < 0 || !fits(without_axis(guide, axis))) {
    throw_invalid(name, " must have the ", name_,
                  std::string_view(name_).ends_with('s') ? "'" : "'s", " shape ",
                  format_shape(joined(batch_, spatial_)), ", with or without a channel axis, not ",
                  format_shape(guide));
  }
  axes.channels_ = guide[axis];
  axes.axes_after_channels_ = axes_after;
  return axes;
}

ImageAxes ImageAxes::of_plane(const char* name, const Shape& plane) const {
  if (!fits(plane)) {
    throw_invalid(name, " must have the ", name_, "'s shape without a channel axis, ",
                  format_shape(joined(batch_, spatial_)), ", not ", format_shape(plane));
  }
  return of_guide(name, plane);
}

Layout ImageAxes::layout() const {
  Shape shape = joined(batch_, spatial_);
  if (!axes_after_channels_) {
    return Layout(shape);
  }
  const int axis = static_cast<int>(shape.size()) - *axes_after_channels_;
  shape.insert(shape.begin() + axis, channels_);
  Layout layout(shape);
  layout.move_last(axis);
  return layout;
}

template <Real T>
lattice::Points<T> grid_points(const ImageAxes& image, const char* sigma_name,
                               const std::vector<double>& sigma,
                               const std::vector<double>& origin) {
  const auto axes = static_cast<int>(image.spatial().size());
  if (axes > lattice::kMaxDimension) {
    throw_invalid(image.name(), " has ", axes, " spatial axes, but may have at most ",
                  lattice::kMaxDimension);
  }
  const auto space = sigmas(sigma_name, sigma, axes, "spatial axes");
  const auto first = one_for_each("origin", origin, axes, "spatial axes");

  lattice::Points<T> points{.features = {},
                            .count = product(joined(image.batch(), image.spatial())),
                            .per_item = product(image.spatial()),
                            .dimension = axes,
                            .grid_axes = axes};
  for (int axis = 0; axis < axes; ++axis) {
    const index_t extent = image.spatial()[axis];
    const double last = first[axis] + static_cast<double>(std::max<index_t>(extent - 1, 0));
    const double farthest = std::max(std::fabs(first[axis]), std::fabs(last));
    if (farthest / space[axis] > lattice::kMaxCoordinate) {
      throw_invalid(sigma_name, " is ", space[axis], ", but a pixel index (", farthest,
                    ", with origin) over it must be at most 1e7");
    }
    const int coordinate = axes - 1 - axis;
    points.grid[coordinate] = extent;
    points.origin[coordinate] = first[axis];
    points.sigma[coordinate] = space[axis];
  }
  return points;
}

template <Real T>
lattice::Points<T> pixel_points(const ImageAxes& guide, const std::vector<double>& sigma_space,
                                const std::vector<double>& sigma_range,
                                const std::vector<double>& origin) {
  const auto axes = static_cast<int>(guide.spatial().size());
  if (axes + guide.channels() > lattice::kMaxDimension) {
    throw_invalid(guide.name(), " has ", axes, " spatial axes and ", guide.channels(),
                  " channels, but together they may be at most ", lattice::kMaxDimension,
                  "; check channel_axis, or give a guide with fewer channels");
  }
  lattice::Points<T> points = grid_points<T>(guide, "sigma_space", sigma_space, origin);
  const auto range = sigmas("sigma_range", sigma_range, guide.channels(), "channels of the guide");
  points.dimension += static_cast<int>(guide.channels());
  std::ranges::copy(range, points.sigma.begin() + axes);
  return points;
}

template decltype(grid_points<float>) grid_points<float>;
template decltype(grid_points<double>) grid_points<double>;
template decltype(pixel_points<float>) pixel_points<float>;
template decltype(pixel_points<double>) pixel_points<double>;

}  // namespace zono::image
