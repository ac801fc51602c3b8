#pragma once

#include <optional>
#include <vector>

#include "zono/context.hpp"
#include "zono/lattice.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

namespace zono::image {

template <Real T>
struct BilateralOptions {
  /// In pixels: one number, or one for each spatial axis in array order.
  std::vector<double> sigma_space;

  /// In the guide's units: one number, or one for each of its channels.
  std::vector<double> sigma_range;

  /// Whose edges are kept; by default the image's. It has the image's spatial shape, with or
  /// without a channel axis, and its batch axes broadcast to the image's.
  std::optional<AnyView<const T>> guide{};

  /// The axis of the channels, counted from the end if negative; `std::nullopt` if there is none.
  std::optional<int> channel_axis = -1;

  /// How many of the last other axes are spatial; the rest are a batch. The default is two, or all
  /// of them if there is no channel axis.
  std::optional<int> spatial_ndim{};

  /// The index of the first pixel, so that tiles agree with the whole image: one number, or one for
  /// each spatial axis.
  std::vector<double> origin = {0};
};

/// Where to write gradients, each in the shape of its argument. Those left out are not computed.
template <Real T>
struct BilateralGradients {
  std::optional<AnyView<T>> image{};
  std::optional<AnyView<T>> guide{};
};

/// Writes to `out`, in the image's shape, each pixel's mean of the pixels near it in both space and
/// colour. Spatial axes and guide channels may number 16 together.
/// Throws `std::invalid_argument` if shapes disagree, a sigma is not positive, a pixel is not
/// finite, or a pixel index or guide value is more than 1e7 times its sigma.
template <Real T>
ZONO_API void bilateral(const Context& context, const AnyView<const T>& image,
                        const AnyView<T>& out, const BilateralOptions<T>& options,
                        lattice::Tape<T>* tape = nullptr);

/// Pulls `grad`, the gradient of `bilateral`'s result, back to the image and the guide.
template <Real T>
ZONO_API void bilateral_backward(const Context& context, const AnyView<const T>& grad,
                                 const AnyView<const T>& image,
                                 const BilateralGradients<T>& gradients,
                                 const BilateralOptions<T>& options,
                                 const lattice::Tape<T>& tape = {});

}  // namespace zono::image
