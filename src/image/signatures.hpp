#pragma once

// Options say which axes of an image are which, so functions check more than these signatures do.

#include "core/call/match.hpp"
#include "zono/diffusion.hpp"
#include "zono/image.hpp"

namespace zono::image {

inline constexpr Signature kBilateral = "image(*pixels), guide?(*guide) -> out(*pixels)";
inline constexpr Signature kDenseCrf =
    "probabilities(*pixels), image(*guide), compatibility?(*costs) -> out(*pixels)";
inline constexpr Signature kPhotoSmooth = "stylized(*pixels), content(*guide) -> out(*pixels)";
inline constexpr Signature kMatte = "image(h, w, *channels), trimap(h, w) -> alpha(h, w)";
inline constexpr Signature kDiffuse = "image(*pixels), tensors(*grid, d=2:3, d) -> out(*pixels)";
inline constexpr Signature kEnhance = "image(*pixels) -> out(*pixels)";

struct DiffuseOptions {
  double time;
  Scheme scheme;
};

template <Real T>
Match match_bilateral(GivenShapes shapes, const BilateralOptions<T>& options);
template <Real T>
Match match_dense_crf(GivenShapes shapes, const CrfOptions<T>& options);
Match match_photo_smooth(GivenShapes shapes, const SmoothOptions& options);
Match match_matte(GivenShapes shapes, const MatteOptions& options);
Match match_diffuse(GivenShapes shapes, const DiffuseOptions& options);
Match match_enhance(GivenShapes shapes, const EnhanceOptions& options);

}  // namespace zono::image
