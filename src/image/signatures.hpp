#pragma once

// Options say which axes of an image are which, so functions check more than these signatures do.

#include "core/call/match.hpp"
#include "zono/diffusion.hpp"
#include "zono/image.hpp"

namespace zono::image {

// A learnt operand stands in for the option of its name: see ops/learnt.hpp.
inline constexpr Signature kBilateral =
    "image(*pixels), guide?(*guide), weights?(*plane), learnt_sigma_space?(*a), "
    "learnt_sigma_range?(*b) -> out(*pixels)";
inline constexpr Signature kDenseCrf =
    "probabilities(*pixels), image(*guide), compatibility?(*costs), learnt_sigma_smooth?(*a), "
    "learnt_weight_smooth?(*b), learnt_sigma_space?(*c), learnt_sigma_range?(*d), "
    "learnt_weight?(*e) -> out(*pixels)";
inline constexpr Signature kPhotoSmooth = "stylized(*pixels), content(*guide) -> out(*pixels)";
inline constexpr Signature kMatte = "image(h, w, *channels), trimap(h, w) -> alpha(h, w)";
inline constexpr Signature kForeground =
    "image(h, w, *channels), alpha(h, w) -> out(h, w, *channels)";
inline constexpr Signature kDiffuse = "image(*pixels), tensors(*grid, d=2:3, d) -> out(*pixels)";
inline constexpr Signature kEnhance = "image(*pixels), present?(*grid) -> out(*pixels)";

struct DiffuseOptions {
  double time;
  Scheme scheme;
  std::vector<double> spacing;
};

template <Real T>
Match match_bilateral(GivenShapes shapes, const BilateralOptions<T>& options);
template <Real T>
bool is_exact_bilateral(GivenShapes shapes, const BilateralOptions<T>& options);
template <Real T>
Match match_dense_crf(GivenShapes shapes, const CrfOptions<T>& options);
Match match_photo_smooth(GivenShapes shapes, const SmoothOptions& options);
Match match_matte(GivenShapes shapes, const MatteOptions& options);
Match match_foreground(GivenShapes shapes, const ForegroundOptions& options);
Match match_diffuse(GivenShapes shapes, const DiffuseOptions& options);
Match match_enhance(GivenShapes shapes, const EnhanceOptions& options);

}  // namespace zono::image
