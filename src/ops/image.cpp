#include "image/signatures.hpp"
#include "ops/describe.hpp"

namespace zono::ops {
namespace {

using image::DiffuseOptions, image::EnhanceOptions, image::MatteOptions, image::SmoothOptions;

constexpr int kMaxAxes = 64;
constexpr int kMaxIterations = 100'000;

/// Names the same axes of the first operand, whatever comes before them.
template <class Options>
Amendments axes_from_the_end(const Match& match, const Options& options) {
  const index_t rank = std::ssize(match.shape(0));
  const std::optional<int> channels = options.channel_axis;
  Amendments amendments = {{"spatial_ndim", rank - match.batch_rank(0) - (channels ? 1 : 0)}};
  if (channels && *channels >= 0) {
    amendments.emplace_back("channel_axis", *channels - rank);
  }
  return amendments;
}

template <Real T>
void describe_bilateral(Table<T>& table) {
  using Options = image::BilateralOptions<T>;
  add<Options>(table, "bilateral", image::kBilateral)
      .operand("guide", &Options::guide)
      .option("sigma_space", &Options::sigma_space)
      .option("sigma_range", &Options::sigma_range)
      .option("channel_axis", &Options::channel_axis, {-kMaxAxes, kMaxAxes})
      .option("spatial_ndim", &Options::spatial_ndim, {1, kMaxAxes})
      .option("origin", &Options::origin)
      .shapes(image::match_bilateral<T>)
      .amend_for_batch(axes_from_the_end<Options>)
      .linear("image", "guide")
      .varies_on_gpu()
      .forward(image::bilateral<T>)
      .backward({"image", "guide"}, image::bilateral_backward<T>);
}

/// In C++ an empty list asks for the default.
template <Real T>
void set_sigma_range(image::CrfOptions<T>& options,
                     const std::optional<std::vector<double>>& sigma) {
  if (sigma && sigma->empty()) {
    throw_invalid("sigma_range must be one number or one for each channel, not none");
  }
  options.sigma_range = sigma.value_or(std::vector<double>());
}

template <Real T>
void describe_dense_crf(Table<T>& table) {
  using Options = image::CrfOptions<T>;
  add<Options>(table, "dense_crf", image::kDenseCrf)
      .operand("compatibility", &Options::compatibility)
      .option("logits", &Options::logits)
      .option("iterations", &Options::iterations, {0, kMaxIterations})
      .option("sigma_smooth", &Options::sigma_smooth)
      .option("weight_smooth", &Options::weight_smooth)
      .option("sigma_space", &Options::sigma_space)
      .option("sigma_range", set_sigma_range<T>)
      .option("weight", &Options::weight)
      .option("spatial_ndim", &Options::spatial_ndim, {1, kMaxAxes})
      .option("channel_axis", &Options::channel_axis, {-kMaxAxes, kMaxAxes})
      .shapes(image::match_dense_crf<T>)
      .amend_for_batch(axes_from_the_end<Options>)
      .varies_on_gpu()
      .forward(image::dense_crf<T>)
      .backward({"probabilities", "image", "compatibility"}, image::dense_crf_backward<T>);
}

template <Real T>
void describe_matting(Table<T>& table) {
  add<SmoothOptions>(table, "photo_smooth", image::kPhotoSmooth)
      .option("lam", &SmoothOptions::lam)
      .option("content_scale", &SmoothOptions::content_scale)
      .shapes(image::match_photo_smooth)
      .forward(image::photo_smooth<T>);
  add<MatteOptions>(table, "matte", image::kMatte)
      .option("foreground", &MatteOptions::foreground)
      .option("background", &MatteOptions::background)
      .option("image_scale", &MatteOptions::image_scale)
      .option("trimap_scale", &MatteOptions::trimap_scale)
      .shapes(image::match_matte)
      .forward(image::matte<T>);
}

template <Real T>
void describe_diffusion(Table<T>& table) {
  add<DiffuseOptions>(table, "diffuse", image::kDiffuse)
      .option("time", &DiffuseOptions::time)
      .option("scheme", &DiffuseOptions::scheme, {"explicit", "implicit"})
      .shapes(image::match_diffuse)
      .forward([](const Context& context, const In<T>& pixels, const In<T>& tensors,
                  const Out<T>& out, const DiffuseOptions& options) {
        image::diffuse<T>(context, pixels, tensors, options.time, out, options.scheme);
      });
  add<EnhanceOptions>(table, "enhance", image::kEnhance)
      .option("kind", &EnhanceOptions::kind, {"coherence", "edge"})
      .option("time", &EnhanceOptions::time)
      .option("updates", &EnhanceOptions::updates, {1, kMaxIterations})
      .option("sigma", &EnhanceOptions::sigma)
      .option("rho", &EnhanceOptions::rho)
      .option("contrast", &EnhanceOptions::contrast)
      .option("alpha", &EnhanceOptions::alpha)
      .option("channel_axis", &EnhanceOptions::channel_axis, {-kMaxAxes, kMaxAxes})
      .shapes(image::match_enhance)
      .forward(image::enhance<T>);
}

}  // namespace

template <Real T>
void describe_image(Table<T>& table) {
  describe_bilateral(table);
  describe_dense_crf(table);
  describe_matting(table);
  describe_diffusion(table);
}

ZONO_DESCRIBE_BOTH(describe_image);

}  // namespace zono::ops
