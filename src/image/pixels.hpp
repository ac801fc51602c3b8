#pragma once

// How an image's axes divide into batch, space and channels, and its pixels as lattice points.

#include <optional>
#include <vector>

#include "core/call/shape.hpp"
#include "lattice/points.hpp"

namespace zono::image {

class ImageAxes {
 public:
  /// See `BilateralOptions`. Throws `std::invalid_argument` if the shape has no such axes.
  ImageAxes(const char* name, const Shape& shape, std::optional<int> channel_axis,
            std::optional<int> spatial_ndim);

  /// The axes of a guide for this image, with its batch broadcast to the image's.
  ImageAxes of_guide(const char* name, const Shape& guide) const;

  /// The same for an array that has no channels.
  ImageAxes of_plane(const char* name, const Shape& plane) const;

  /// (*batch, *spatial, channels)
  Layout layout() const;

  const char* name() const { return name_; }
  const Shape& batch() const { return batch_; }
  const Shape& spatial() const { return spatial_; }

  /// Of the array itself, before its batch is broadcast.
  int own_batch_rank(const Shape& shape) const {
    return static_cast<int>(shape.size() - spatial_.size()) - (axes_after_channels_ ? 1 : 0);
  }

  index_t channels() const { return channels_; }

 private:
  bool fits(const Shape& other_axes) const;

  const char* name_;
  Shape batch_;
  Shape spatial_;
  index_t channels_ = 1;
  std::optional<int> axes_after_channels_;
};

/// One for each of `count`, which `each` names. Throws unless they are positive.
std::vector<double> sigmas(const char* name, const std::vector<double>& numbers, index_t count,
                           const char* each);

/// The pixels at (x, y, ...) / sigma, whatever their channels. Checks the sigmas and the origin.
template <Real T>
lattice::Points<T> grid_points(const ImageAxes& image, const char* sigma_name,
                               const std::vector<double>& sigma,
                               const std::vector<double>& origin = {0});

/// The same with the guide's channels / sigma_range, whose `features` the caller sets.
template <Real T>
lattice::Points<T> pixel_points(const ImageAxes& guide, const std::vector<double>& sigma_space,
                                const std::vector<double>& sigma_range,
                                const std::vector<double>& origin = {0});

/// What `pixel_points` asks of the features.
constexpr const char* kGuideRule = "must be finite and at most 1e7 times sigma_range in magnitude";

}  // namespace zono::image
