#include <cmath>

#include "image/signatures.hpp"
#include "ops/describe.hpp"
#include "ops/learnt.hpp"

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
struct BilateralCall : image::BilateralOptions<T> {
  MaybeIn<T> learnt_sigma_space;
  MaybeIn<T> learnt_sigma_range;

  template <class Source>
  image::BilateralOptions<T> with(const Source& learnt) const {
    image::BilateralOptions<T> options = *this;
    learnt.set("sigma_space", learnt_sigma_space, options.sigma_space);
    learnt.set("sigma_range", learnt_sigma_range, options.sigma_range);
    return options;
  }
};

template <Real T>
void set_radius(image::BilateralOptions<T>& options,
                const std::optional<std::vector<double>>& radius) {
  constexpr double kBeyondAnyImage = 0x1p60;
  if (radius && radius->empty()) {
    throw_invalid("radius must be one number or one for each spatial axis, not none");
  }
  for (const double number : radius.value_or(std::vector<double>())) {
    if (!std::isfinite(number) || number < 0 || number != std::floor(number)) {
      throw_invalid("radius must be a whole number from 0, not ", number);
    }
    options.radius.push_back(static_cast<index_t>(std::min(number, kBeyondAnyImage)));
  }
}

template <Real T>
Traits traits_of_bilateral(const Match& match, const BilateralCall<T>& call) {
  const std::vector<GivenShape> shapes = match.operands();
  const bool is_exact =
      image::is_exact_bilateral(shapes, call.with(StandIns{image::kBilateral, shapes}));
  return {.waits = !is_exact || shapes[3] || shapes[4], .varies_on_gpu = !is_exact};
}

template <Real T>
void describe_bilateral(Table<T>& table) {
  using Options = BilateralCall<T>;
  add<Options>(table, "bilateral", image::kBilateral)
      .operand("guide", &Options::guide)
      .operand("weights", &Options::weights)
      .operand("learnt_sigma_space", &Options::learnt_sigma_space)
      .operand("learnt_sigma_range", &Options::learnt_sigma_range)
      .option("sigma_space", &Options::sigma_space)
      .option("sigma_range", &Options::sigma_range)
      .option("method", &Options::method, {"auto", "exact", "lattice"})
      .option("radius", set_radius<T>)
      .option("channel_axis", &Options::channel_axis, {-kMaxAxes, kMaxAxes})
      .option("spatial_ndim", &Options::spatial_ndim, {1, kMaxAxes})
      .option("origin", &Options::origin)
      .shapes([](GivenShapes shapes, const Options& call) {
        return image::match_bilateral(shapes, call.with(StandIns{image::kBilateral, shapes}));
      })
      .amend_for_batch(axes_from_the_end<Options>)
      .linear("image", "guide")
      .varies_on_gpu()
      .traits(traits_of_bilateral<T>)
      .forward([](const Context& context, const In<T>& pixels, const Out<T>& out,
                  const Options& call, lattice::Tape<T>* tape) {
        image::bilateral(context, pixels, out, call.with(Values{context, "bilateral"}), tape);
      })
      .backward({"image", "guide", "weights", "learnt_sigma_space", "learnt_sigma_range"},
                [](const Context& context, const In<T>& grad, const In<T>& pixels,
                   const image::BilateralGradients<T>& gradients, const Options& call,
                   const lattice::Tape<T>& tape) {
                  image::bilateral_backward(context, grad, pixels, gradients,
                                            call.with(Values{context, "bilateral"}), tape);
                });
}

struct HaloCall : image::BilateralOptions<double> {
  index_t guide_channels = 0;
};

template <Real T>
void describe_halo(Table<T>& table) {
  add<HaloCall>(table, "bilateral_halo", "->")
      .option("spatial_ndim", &HaloCall::spatial_ndim, {1, kMaxAxes})
      .option("guide_channels", &HaloCall::guide_channels)
      .option("sigma_space", &HaloCall::sigma_space)
      .option("method", &HaloCall::method, {"auto", "exact", "lattice"})
      .option("radius", set_radius<double>)
      .forward([](const HaloCall& call) {
        return image::bilateral_halo(call.spatial_ndim.value_or(2), call.guide_channels, call);
      });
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
struct CrfCall : image::CrfOptions<T> {
  MaybeIn<T> learnt_sigma_smooth;
  MaybeIn<T> learnt_weight_smooth;
  MaybeIn<T> learnt_sigma_space;
  MaybeIn<T> learnt_sigma_range;
  MaybeIn<T> learnt_weight;

  template <class Source>
  image::CrfOptions<T> with(const Source& learnt) const {
    image::CrfOptions<T> options = *this;
    learnt.set("sigma_smooth", learnt_sigma_smooth, options.sigma_smooth);
    learnt.set("sigma_space", learnt_sigma_space, options.sigma_space);
    learnt.set("sigma_range", learnt_sigma_range, options.sigma_range);
    set_one(learnt, "weight_smooth", learnt_weight_smooth, options.weight_smooth);
    set_one(learnt, "weight", learnt_weight, options.weight);
    return options;
  }
};

template <Real T>
void describe_dense_crf(Table<T>& table) {
  using Options = CrfCall<T>;
  add<Options>(table, "dense_crf", image::kDenseCrf)
      .operand("compatibility", &Options::compatibility)
      .operand("learnt_sigma_smooth", &Options::learnt_sigma_smooth)
      .operand("learnt_weight_smooth", &Options::learnt_weight_smooth)
      .operand("learnt_sigma_space", &Options::learnt_sigma_space)
      .operand("learnt_sigma_range", &Options::learnt_sigma_range)
      .operand("learnt_weight", &Options::learnt_weight)
      .option("sigma_smooth", &Options::sigma_smooth)
      .option("weight_smooth", &Options::weight_smooth)
      .option("sigma_space", &Options::sigma_space)
      .option("sigma_range", set_sigma_range<T>)
      .option("weight", &Options::weight)
      .option("logits", &Options::logits)
      .option("iterations", &Options::iterations, {0, kMaxIterations})
      .option("spatial_ndim", &Options::spatial_ndim, {1, kMaxAxes})
      .option("channel_axis", &Options::channel_axis, {-kMaxAxes, kMaxAxes})
      .shapes([](GivenShapes shapes, const Options& call) {
        return image::match_dense_crf(shapes, call.with(StandIns{image::kDenseCrf, shapes}));
      })
      .amend_for_batch(axes_from_the_end<Options>)
      .varies_on_gpu()
      .forward([](const Context& context, const In<T>& probabilities, const In<T>& pixels,
                  const Out<T>& out, const Options& call, image::CrfTape<T>* tape) {
        image::dense_crf(context, probabilities, pixels, out,
                         call.with(Values{context, "dense_crf"}), tape);
      })
      .backward(
          {"probabilities", "image", "compatibility", "learnt_sigma_smooth", "learnt_weight_smooth",
           "learnt_sigma_space", "learnt_sigma_range", "learnt_weight"},
          [](const Context& context, const In<T>& grad, const In<T>& probabilities,
             const In<T>& pixels, const image::CrfGradients<T>& gradients, const Options& call,
             const image::CrfTape<T>& tape) {
            image::dense_crf_backward(context, grad, probabilities, pixels, gradients,
                                      call.with(Values{context, "dense_crf"}), tape);
          });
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
  add<image::ForegroundOptions>(table, "foreground", image::kForeground)
      .option("alpha_scale", &image::ForegroundOptions::alpha_scale)
      .shapes(image::match_foreground)
      .needs_no_wait()
      .forward(image::foreground<T>);
}

template <Real T>
void describe_diffusion(Table<T>& table) {
  add<DiffuseOptions>(table, "diffuse", image::kDiffuse)
      .option("time", &DiffuseOptions::time)
      .option("scheme", &DiffuseOptions::scheme, {"explicit", "implicit"})
      .option("spacing", &DiffuseOptions::spacing)
      .shapes(image::match_diffuse)
      .forward([](const Context& context, const In<T>& pixels, const In<T>& tensors,
                  const Out<T>& out, const DiffuseOptions& options) {
        image::diffuse<T>(context, pixels, tensors, options.time, out, options.scheme,
                          options.spacing);
      });
  add<EnhanceOptions>(table, "enhance", image::kEnhance)
      .operand("present", &EnhanceOptions::present)
      .option("kind", &EnhanceOptions::kind, {"coherence", "edge"})
      .option("time", &EnhanceOptions::time)
      .option("updates", &EnhanceOptions::updates, {1, kMaxIterations})
      .option("sigma", &EnhanceOptions::sigma)
      .option("rho", &EnhanceOptions::rho)
      .option("contrast", &EnhanceOptions::contrast)
      .option("alpha", &EnhanceOptions::alpha)
      .option("channel_axis", &EnhanceOptions::channel_axis, {-kMaxAxes, kMaxAxes})
      .option("spacing", &EnhanceOptions::spacing)
      .shapes(image::match_enhance)
      .forward(image::enhance<T>);
}

}  // namespace

template <Real T>
void describe_image(Table<T>& table) {
  describe_bilateral(table);
  describe_halo(table);
  describe_dense_crf(table);
  describe_matting(table);
  describe_diffusion(table);
}

ZONO_DESCRIBE_BOTH(describe_image);

}  // namespace zono::ops
