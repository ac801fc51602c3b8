#include "core/call/call.hpp"
#include "image/pixels.hpp"
#include "image/signatures.hpp"
#include "lattice/backward.hpp"
#include "lattice/filter.hpp"
#include "zono/image.hpp"

namespace zono::image {
namespace {

/// The arguments that the forward and the backward call share, as a filter on the lattice.
template <Real T>
struct Bilateral {
  Match match;
  ImageAxes image_axes;
  ImageAxes guide_axes;
  lattice::Points<T> pixels;
  lattice::Filter<T> filter;

  Bilateral(GivenShapes shapes, const BilateralOptions<T>& options)
      : match(kBilateral, shapes),
        image_axes("image", match.shape("image"), options.channel_axis, options.spatial_ndim),
        guide_axes(shapes[1] ? image_axes.of_guide("guide", match.shape("guide")) : image_axes),
        pixels(
            pixel_points<T>(guide_axes, options.sigma_space, options.sigma_range, options.origin)),
        filter{.values = {}, .channels = image_axes.channels()} {}

  template <class AnyBackend>
  void read(Call<AnyBackend>& call, const AnyView<const T>& image,
            const BilateralOptions<T>& options) {
    if (options.guide) {
      pixels.features = call.input("guide", *options.guide, guide_axes.layout(), kGuideRule);
      filter.values = call.input("image", image, image_axes.layout());
    } else {
      pixels.features = call.input("image", image, image_axes.layout(), kGuideRule);
      filter.values = pixels.features;
    }
  }
};

}  // namespace

template <Real T>
Match match_bilateral(GivenShapes shapes, const BilateralOptions<T>& options) {
  Bilateral<T> job(shapes, options);
  job.match.set_batch_rank("image", job.image_axes.own_batch_rank(to_shape(shapes[0])));
  if (shapes[1]) {
    job.match.set_batch_rank("guide", job.guide_axes.own_batch_rank(to_shape(shapes[1])));
  }
  return job.match;
}

template <Real T>
void bilateral(const Context& context, const AnyView<const T>& image, const AnyView<T>& out,
               const BilateralOptions<T>& options, lattice::Tape<T>* tape) {
  Bilateral<T> job(shapes_of(image, options.guide), options);
  job.match.require_results(shapes_of(out));
  run_call(context, {"bilateral", Needs::kWaits}, [&](auto& call) {
    job.read(call, image, options);
    T* result = call.output("out", out, job.image_axes.layout());
    lattice::build_and_apply(call, job.pixels, job.filter, result, tape);
  });
}

template <Real T>
void bilateral_backward(const Context& context, const AnyView<const T>& grad,
                        const AnyView<const T>& image, const BilateralGradients<T>& gradients,
                        const BilateralOptions<T>& options, const lattice::Tape<T>& tape) {
  Bilateral<T> job(shapes_of(image, options.guide), options);
  require_shape("grad", grad.shape(), image.shape());
  require_gradient_shape("d_image", gradients.image, std::optional(image));
  require_gradient_shape("d_guide", gradients.guide, options.guide);
  run_call(context, {"bilateral", Needs::kWaits, Direction::kBackward}, [&](auto& call) {
    job.read(call, image, options);
    const Layout layout = job.image_axes.layout();
    T* d_image = call.output("d_image", gradients.image, layout);
    T* d_guide = call.output("d_guide", gradients.guide, job.guide_axes.layout());
    const lattice::Pullback<T> pullback{.grad = call.input("grad", grad, layout),
                                        .d_values = d_image,
                                        .d_positions = options.guide ? d_guide : d_image};
    lattice::build_and_apply_backward(call, job.pixels, job.filter, pullback, tape);
  });
}

#define ZONO_INSTANTIATE(T)                                 \
  template decltype(match_bilateral<T>) match_bilateral<T>; \
  template decltype(bilateral<T>) bilateral<T>;             \
  template decltype(bilateral_backward<T>) bilateral_backward<T>
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::image
