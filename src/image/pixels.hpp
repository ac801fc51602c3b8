#pragma once

// How an image's axes divide into batch, space and channels, and its pixels as lattice points.

#include <optional>
#include <vector>

#include "core/shape.hpp"
#include "lattice/points.hpp"

namespace zono::image {

class ImageAxes {
 public:
  /// See `BilateralOptions`. Throws `std::invalid_argument` if the shape has no such axes.
  ImageAxes(const Shape& shape, std::optional<int> channel_axis, std::optional<int> spatial_ndim);

  /// The axes of a guide for this image, with its batch broadcast to the image's.
  ImageAxes of_guide(const Shape& guide) const;

  /// (*batch, *spatial, channels)
  Layout layout() const;

  const Shape& batch() const { return batch_; }
  const Shape& spatial() const { return spatial_; }
  index_t channels() const { return channels_; }

 private:
  bool fits(const Shape& other_axes) const;

  Shape batch_;
  Shape spatial_;
  index_t channels_ = 1;
  std::optional<int> axes_after_channels_;
};

/// The pixels of a guide at (x, y, ...) / sigma_space and channels / sigma_range, with `features`
/// left for the caller to set. Checks the sigmas, the origin and the dimension.
template <Real T>
lattice::Points<T> pixel_points(const ImageAxes& guide, const std::vector<double>& sigma_space,
                                const std::vector<double>& sigma_range,
                                const std::vector<double>& origin);

}  // namespace zono::image
