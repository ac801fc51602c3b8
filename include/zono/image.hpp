#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "zono/context.hpp"
#include "zono/lattice.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

namespace zono::image {

/// What stands for white in an image with these extremes: 1 up to a magnitude of 16, 255 up to 383,
/// and else the least 2^k - 1, from 255, that spans them.
constexpr double white_of(double least, double greatest) {
  const double magnitude = std::max(-least, greatest);
  if (magnitude <= 16) {
    return 1;
  }
  double white = 255;
  while (magnitude > 383 && white < greatest - least && white < 0x1p1023) {
    white = 2 * white + 1;
  }
  return white;
}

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

  /// The exact filter takes the pixels within `radius` along every spatial axis. `kAuto` chooses it
  /// if a radius is given or the default box is small: see docs/lattice.md.
  lattice::Method method = lattice::Method::kAuto;

  /// One number, or one for each spatial axis; by default floor(3 sigma_space + 0.5).
  std::vector<index_t> radius{};

  /// How far each pixel is trusted, in the image's shape without its channels; batch axes
  /// broadcast. A pixel of weight 0 may hold anything. With a guide it is filled from the pixels
  /// like it. One that is not, or that has no positive weight in reach, keeps its value.
  std::optional<AnyView<const T>> weights{};
};

/// Where to write gradients, each in the shape of its argument. Those left out are not computed.
template <Real T>
struct BilateralGradients {
  std::optional<AnyView<T>> image{};
  std::optional<AnyView<T>> guide{};
  std::optional<AnyView<T>> weights{};

  /// A number for each of the option's. On the lattice, they are the ideal kernel's gradients.
  std::optional<AnyView<T>> sigma_space{};
  std::optional<AnyView<T>> sigma_range{};
};

/// Writes to `out`, in the image's shape, each pixel's mean of the pixels near it in both space and
/// colour. Spatial axes and guide channels may number 16 together, or 1024 with `Method::kExact`.
/// The exact filter needs no wait. The lattice waits twice, and once more for `kAuto` with weights.
/// Throws `std::invalid_argument` if shapes disagree, a sigma is not positive, a pixel is not
/// finite, a weight or radius is negative, or a pixel index or guide value is more than 1e7 times
/// its sigma.
template <Real T>
ZONO_API void bilateral(const Context& context, const AnyView<const T>& image,
                        const AnyView<T>& out, const BilateralOptions<T>& options,
                        lattice::Tape<T>* tape = nullptr);

/// Pulls `grad`, the gradient of `bilateral`'s result, back to its arguments.
template <Real T>
ZONO_API void bilateral_backward(const Context& context, const AnyView<const T>& grad,
                                 const AnyView<const T>& image,
                                 const BilateralGradients<T>& gradients,
                                 const BilateralOptions<T>& options,
                                 const lattice::Tape<T>& tape = {});

/// For each spatial axis, the halo in pixels with which tiles agree with the whole image.
ZONO_API std::vector<double> bilateral_halo(int spatial_axes, index_t guide_channels,
                                            const BilateralOptions<double>& options);

template <Real T>
struct CrfOptions {
  /// From 0 to 100000.
  index_t iterations = 5;

  /// The term that removes specks. Its sigma is in pixels: one number, or one for each spatial axis
  /// in array order.
  std::vector<double> sigma_smooth = {3};
  double weight_smooth = 3;

  /// The term that gives like pixels like labels, with sigmas as in `BilateralOptions`. With no
  /// `sigma_range` it is 13 / 255 of `white_of` the image, for which the host waits. If that is 1,
  /// the image must lie within [-0.5, 1.5].
  std::vector<double> sigma_space = {80};
  std::vector<double> sigma_range{};
  double weight = 10;

  /// (labels, labels): what a label costs beside each other. By default minus the identity.
  std::optional<AnyView<const T>> compatibility{};

  /// How many of the last other axes are spatial; the rest are a batch.
  int spatial_ndim = 2;

  /// The axis of the labels and of the image's channels, counted from the end if negative.
  int channel_axis = -1;

  /// Whether the input holds logits, where -inf forbids a label. The result then holds
  /// log-probabilities.
  bool logits = false;
};

/// Where to write gradients, each in the shape of its argument. Those left out are not computed.
template <Real T>
struct CrfGradients {
  std::optional<AnyView<T>> probabilities{};
  std::optional<AnyView<T>> image{};
  std::optional<AnyView<T>> compatibility{};

  /// A number for each of the option's. Those of the sigmas are the ideal kernel's gradients.
  std::optional<AnyView<T>> sigma_smooth{};
  std::optional<AnyView<T>> weight_smooth{};
  std::optional<AnyView<T>> sigma_space{};
  std::optional<AnyView<T>> sigma_range{};
  std::optional<AnyView<T>> weight{};
};

template <Real T>
struct CrfRecording;

/// As `lattice::Tape`. It holds the lattices, and the probabilities after each iteration.
template <Real T>
struct CrfTape {
  std::shared_ptr<const CrfRecording<T>> recording;
};

/// Makes the `probabilities` of labels, (..., *spatial, labels), follow the edges of `image`, by
/// mean-field inference in a dense CRF (Kraehenbuehl and Koltun 2011). They are clipped to the
/// range from 1e-5 to 1, and need not sum to 1. One channel p stands for the labels (1 - p, p), or
/// as a logit for (0, p), and so does the result's. The image is a guide as in `BilateralOptions`.
/// Throws `std::invalid_argument` if shapes disagree, a sigma is not positive, a number is not
/// finite, or a probability lies outside [-0.5, 1.5].
template <Real T>
ZONO_API void dense_crf(const Context& context, const AnyView<const T>& probabilities,
                        const AnyView<const T>& image, const AnyView<T>& out,
                        const CrfOptions<T>& options = {}, CrfTape<T>* tape = nullptr);

/// Pulls `grad`, the gradient of `dense_crf`'s result, back to its arguments.
template <Real T>
ZONO_API void dense_crf_backward(const Context& context, const AnyView<const T>& grad,
                                 const AnyView<const T>& probabilities,
                                 const AnyView<const T>& image, const CrfGradients<T>& gradients,
                                 const CrfOptions<T>& options = {}, const CrfTape<T>& tape = {});

struct SmoothOptions {
  /// How closely the result keeps to the stylized image. It must be positive.
  double lam = 1e-4;

  /// What stands for 1 in `content`, such as 255. By default `white_of` it.
  std::optional<double> content_scale{};
};

/// Smooths `stylized` along the matting affinities of `content` (Li et al. 2018), and writes `out`
/// in its shape. Both are (h, w) or (h, w, c); `content` has 1 to 4 channels.
/// Throws `std::invalid_argument` if shapes disagree or a pixel is not finite.
template <Real T>
ZONO_API void photo_smooth(const Context& context, const AnyView<const T>& stylized,
                           const AnyView<const T>& content, const AnyView<T>& out,
                           const SmoothOptions& options = {});

struct MatteOptions {
  /// Alpha is 1 where the trimap is at least this.
  double foreground = 0.9;

  /// Alpha is 0 where the trimap is at most this.
  double background = 0.1;

  /// What stands for 1 in the image, by default `white_of` it, and in the trimap.
  std::optional<double> image_scale{};
  double trimap_scale = 1;
};

/// Closed-form matting (Levin et al. 2008). The image is (h, w) or (h, w, c) with 1 to 4 channels,
/// at least 3 by 3; `trimap` and `alpha` are (h, w), and run from 0 to 1.
/// Throws `std::invalid_argument` if shapes disagree, a pixel is not finite, the trimap is out of
/// range, it has no known pixel, or all of it is background although not 0.
template <Real T>
ZONO_API void matte(const Context& context, const AnyView<const T>& image,
                    const AnyView<const T>& trimap, const AnyView<T>& alpha,
                    const MatteOptions& options = {});

struct ForegroundOptions {
  /// What stands for 1 in alpha, such as 255. Unless that is 1, an alpha that is at most a tenth of
  /// it, but not 0, is refused: it may hold classes.
  double alpha_scale = 1;
};

/// Undoes I = a F + (1 - a) B, and writes the colours F, which have no fringe of the background
/// (after Germer et al. 2020). `image` and `out` are (h, w) or (h, w, c), and `alpha` is (h, w).
/// It needs no wait. Throws `std::invalid_argument` if shapes disagree, a pixel is not finite, or
/// alpha is outside [0, 1].
template <Real T>
ZONO_API void foreground(const Context& context, const AnyView<const T>& image,
                         const AnyView<const T>& alpha, const AnyView<T>& out,
                         const ForegroundOptions& options = {});

}  // namespace zono::image
