#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Anisotropic diffusion of images and volumes, u' = -L u. The graph Laplacian L comes from
/// `voronoi::decompose`, and so it is monotone at any anisotropy. Lengths are in the units of
/// `spacing`, the distance between pixels: one number, or one for each axis.
/// Nothing flows across the border, nor across pixels that conduct far less than those beside them.
namespace zono::image {

enum class Scheme : std::uint8_t {
  kExplicit,  ///< exp(-time L) u. The time times L's greatest diagonal entry may be 1e7.
  kImplicit,  ///< (I + time L)^-1 u, where that may be 1e10.
};

/// Diffuses `image`, (*grid) or (*grid, channels), by `tensors`, (*grid, d, d) or one (d, d), with
/// d = 2 or 3. `out`, in the image's shape, is right to 1e-4 of each channel's range.
/// Throws `NotPositiveDefiniteError` with the flat index of the pixel, or `std::invalid_argument`
/// if shapes disagree, a number is not finite, a tensor is not symmetric (see voronoi.hpp), or the
/// time is negative or too long.
template <Real T>
ZONO_API void diffuse(const Context& context, const AnyView<const T>& image,
                      const AnyView<const T>& tensors, double time, const AnyView<T>& out,
                      Scheme scheme = Scheme::kExplicit, const std::vector<double>& spacing = {1});

enum class Enhancement : std::uint8_t {
  kCoherence,  ///< Smooths along lines and sheets, and hardly anywhere else.
  kEdge,       ///< Smooths everywhere, but not across edges.
};

struct EnhanceOptions {
  Enhancement kind = Enhancement::kCoherence;
  double time = 10;

  /// How often the tensors are found anew, from 1 to 100000.
  index_t updates = 5;

  /// The blurs of the image and of its structure tensor, from 0 to 1000 pixels.
  double sigma = 0.5;
  double rho = 2;

  /// What counts as structure, as a share of the strongest in the image.
  double contrast = 0.05;

  /// The least diffusivity, above 0 and at most 1.
  double alpha = 0.01;

  /// Counted from the end if negative; `std::nullopt` if there are no channels.
  std::optional<int> channel_axis{};

  std::vector<double> spacing = {1};

  /// In the image's shape without its channels. A pixel where it is false may hold anything,
  /// affects no other, and comes back unchanged.
  std::optional<AnyView<const bool>> present{};
};

/// Diffuses an image or a volume along its own structure, and writes `out` in its shape. Lone
/// pixels far outside the range of the rest take no part, and keep their height above it.
/// Throws `std::invalid_argument` if a pixel is not finite or an option is out of range.
template <Real T>
ZONO_API void enhance(const Context& context, const AnyView<const T>& image, const AnyView<T>& out,
                      const EnhanceOptions& options = {});

}  // namespace zono::image
