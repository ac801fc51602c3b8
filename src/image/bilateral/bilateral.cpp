// The front end of the bilateral filter, by either method.

#include "core/call/call.hpp"
#include "image/bilateral/tiles.hpp"
#include "image/bilateral/weighted_lattice.hpp"
#include "image/bilateral/window.hpp"
#include "image/option_gradient.hpp"
#include "image/signatures.hpp"

namespace zono::image {
namespace {

namespace exact = lattice::exact;
using lattice::Method;

ImageAxes within_limit(const ImageAxes& guide, Method method) {
  const index_t axes = std::ssize(guide.spatial());
  const int most = method == Method::kExact ? exact::kMaxDimension : lattice::kMaxDimension;
  if (axes + guide.channels() > most) {
    throw_invalid(guide.name(), " has ", axes, " spatial axes and ", guide.channels(),
                  " channels, but together they may be at most ", lattice::kMaxDimension, ", or ",
                  exact::kMaxDimension, " with method=\"exact\"; check channel_axis, or give a ",
                  "guide with fewer channels");
  }
  return guide;
}

/// The arguments that the forward and the backward call share.
template <Real T>
class Bilateral {
 public:
  Bilateral(GivenShapes shapes, const BilateralOptions<T>& options)
      : options_(options),
        match_(kBilateral, shapes),
        image_axes_("image", match_.shape("image"), options.channel_axis, options.spatial_ndim),
        guide_axes_(shapes[1] ? image_axes_.of_guide("guide", match_.shape("guide")) : image_axes_),
        pixels_(grid_points<T>(within_limit(guide_axes_, options.method), "sigma_space",
                               options.sigma_space, options.origin)),
        ranges_(sigmas("sigma_range", options.sigma_range, guide_axes_.channels(),
                       "channels of the guide")),
        reach_(pixels_.grid_axes, guide_axes_.channels(), options.method, options.sigma_space,
               options.radius) {
    match_.set_batch_rank("image", image_axes_.own_batch_rank(to_shape(shapes[0])));
    if (shapes[1]) {
      match_.set_batch_rank("guide", guide_axes_.own_batch_rank(to_shape(shapes[1])));
    }
    if (shapes[2]) {
      const Shape weights = to_shape(shapes[2]);
      match_.set_batch_rank("weights",
                            image_axes_.of_plane("weights", weights).own_batch_rank(weights));
    }
  }

  const Match& match() const { return match_; }
  bool is_exact() const { return reach_.is_exact(); }
  Layout layout() const { return image_axes_.layout(); }

  Function function(Direction direction) const {
    return is_exact() ? Function{"bilateral", Needs::kNoWait, direction}
                      : Function{"bilateral on the lattice", Needs::kWaits, direction};
  }

  template <class AnyBackend>
  void read(Call<AnyBackend>& call, const AnyView<const T>& image) {
    filter_.dimension = static_cast<int>(guide_axes_.channels());
    filter_.channels = image_axes_.channels();
    filter_.guides_itself = !options_.guide;
    if (options_.weights) {
      filter_.weights = call.input("weights", *options_.weights, plane_layout(),
                                   "must be finite and not negative");
    }
    if (options_.guide) {
      filter_.positions = call.input("guide", *options_.guide, guide_axes_.layout(), kGuideRule);
      filter_.values = call.input("image", image, layout());
    } else {
      filter_.values = filter_.positions = call.input("image", image, layout(), kGuideRule);
    }
    if (!is_exact()) {
      pixels_ = pixel_points<T>(guide_axes_, options_.sigma_space, ranges_, options_.origin);
      pixels_.features = filter_.positions;
    }
  }

  template <class AnyBackend>
  void filter(Call<AnyBackend>& call, T* out, lattice::Tape<T>* tape) const {
    if (is_exact()) {
      exactly(call, {out});
    } else if (!options_.weights) {
      keep(build_and_apply(call, pixels_, plain_filter(), out), tape);
    } else {
      WeightedLattice weighted(call, pixels_, filter_);
      lattice::Recording<T> recording = weighted.sum(options_.method == Method::kAuto);
      weighted.divide(out);
      serve_unreached(call, recording, {out});
      keep(std::move(recording), tape);
    }
  }

  template <class AnyBackend>
  void pull_back(Call<AnyBackend>& call, const AnyView<const T>& grad,
                 const BilateralGradients<T>& gradients, const lattice::Tape<T>& tape) const {
    const int axes = pixels_.grid_axes;
    const bool stretches = gradients.sigma_space || gradients.sigma_range;
    auto d_log_sigmas = zeros<double>(call.backend(), stretches ? axes + filter_.dimension : 0);
    T* const d_image = call.output("d_image", gradients.image, layout());
    T* const d_guide = call.output("d_guide", gradients.guide, guide_axes_.layout());
    pull_back(call,
              {.grad = call.input("grad", grad, layout()),
               .d_values = d_image,
               .d_positions = options_.guide ? d_guide : d_image,
               .d_weights = call.output("d_weights", gradients.weights, plane_layout()),
               .d_log_sigmas = d_log_sigmas.data()},
              tape);
    if (stretches) {
      const Check overflow = lattice::overflow_check(call);
      write_sigma_gradient(call, "d_sigma_space", gradients.sigma_space,
                           {d_log_sigmas.data(), axes, true}, options_.sigma_space, overflow);
      write_sigma_gradient(call, "d_sigma_range", gradients.sigma_range,
                           {d_log_sigmas.data() + axes, filter_.dimension}, options_.sigma_range,
                           overflow);
    }
  }

 private:
  Layout plane_layout() const { return Layout(joined(image_axes_.batch(), image_axes_.spatial())); }

  lattice::Filter<T> plain_filter() const {
    return {.values = filter_.values, .channels = filter_.channels};
  }

  template <class AnyBackend>
  void exactly(Call<AnyBackend>& call, const exact::Goal<T>& goal,
               const exact::Selection& chosen = {}) const {
    exact::Filter<T> filter = filter_;
    filter.readers = chosen;
    filter.overflow = lattice::overflow_check(call);
    // With weights, the furthest pixel may be the only one that counts.
    const exact::Window window =
        reach_.window(image_axes_, options_.weights ? 0 : exact::kNegligible<T>);
    if constexpr (std::is_same_v<T, float>) {
      const auto job = goal.pullback ? std::nullopt : plan_tiles(filter, window, ranges_, goal.out);
      if (job && filter_tiles(call.backend(), *job)) {
        return;
      }
    }
    exact::filter_windows(call.backend(), filter, window, ranges_, goal);
  }

  template <class AnyBackend>
  void serve_unreached(Call<AnyBackend>& call, const lattice::Recording<T>& recording,
                       const exact::Goal<T>& goal) const {
    if (!recording.unreached.is_empty()) {
      exactly(call, goal, recording.unreached.selection());
    }
  }

  template <class AnyBackend>
  void pull_back(Call<AnyBackend>& call, const exact::Pullback<T>& pullback,
                 lattice::Tape<T> tape) const {
    if (is_exact()) {
      zero_if_wanted(call.backend(), pullback.d_values, pixels_.count * filter_.channels);
      zero_if_wanted(call.backend(), options_.guide ? pullback.d_positions : nullptr,
                     pixels_.count * filter_.dimension);
      zero_if_wanted(call.backend(), pullback.d_weights, pixels_.count);
      exactly(call, {.pullback = pullback});
    } else if (!options_.weights) {
      const lattice::Pullback<T> plain{.grad = pullback.grad,
                                       .d_values = pullback.d_values,
                                       .d_positions = pullback.d_positions,
                                       .d_log_sigmas = pullback.d_log_sigmas};
      build_and_apply_backward(call, pixels_, plain_filter(), plain, tape);
    } else {
      WeightedLattice weighted(call, pixels_, filter_);
      if (!tape.recording) {
        keep(weighted.sum(options_.method == Method::kAuto), &tape);
      }
      weighted.pull_back(*tape.recording, pullback);
      serve_unreached(call, *tape.recording, {.pullback = pullback});
    }
  }

  const BilateralOptions<T>& options_;
  Match match_;
  ImageAxes image_axes_;
  ImageAxes guide_axes_;

  /// With their colours only on the lattice.
  lattice::Points<T> pixels_;

  std::vector<double> ranges_;
  Reach reach_;
  exact::Filter<T> filter_{};
};

template <Real T>
auto shapes_for(const AnyView<const T>& image, const BilateralOptions<T>& options) {
  return shapes_of(image, options.guide, options.weights);
}

}  // namespace

template <Real T>
Match match_bilateral(GivenShapes shapes, const BilateralOptions<T>& options) {
  return Bilateral<T>(shapes, options).match();
}

template <Real T>
bool is_exact_bilateral(GivenShapes shapes, const BilateralOptions<T>& options) {
  return Bilateral<T>(shapes, options).is_exact();
}

template <Real T>
void bilateral(const Context& context, const AnyView<const T>& image, const AnyView<T>& out,
               const BilateralOptions<T>& options, lattice::Tape<T>* tape) {
  Bilateral<T> job(shapes_for(image, options), options);
  job.match().require_results(shapes_of(out));
  run_call(context, job.function(Direction::kForward), [&](auto& call) {
    job.read(call, image);
    job.filter(call, call.output("out", out, job.layout()), tape);
  });
}

template <Real T>
void bilateral_backward(const Context& context, const AnyView<const T>& grad,
                        const AnyView<const T>& image, const BilateralGradients<T>& gradients,
                        const BilateralOptions<T>& options, const lattice::Tape<T>& tape) {
  Bilateral<T> job(shapes_for(image, options), options);
  require_shape("grad", grad.shape(), image.shape());
  require_gradient_shape("d_image", gradients.image, std::optional(image));
  require_gradient_shape("d_guide", gradients.guide, options.guide);
  require_gradient_shape("d_weights", gradients.weights, options.weights);
  require_option_gradient("d_sigma_space", gradients.sigma_space, options.sigma_space.size());
  require_option_gradient("d_sigma_range", gradients.sigma_range, options.sigma_range.size());
  run_call(context, job.function(Direction::kBackward), [&](auto& call) {
    job.read(call, image);
    job.pull_back(call, grad, gradients, tape);
  });
}

#define ZONO_INSTANTIATE(T)                                       \
  template decltype(match_bilateral<T>) match_bilateral<T>;       \
  template decltype(is_exact_bilateral<T>) is_exact_bilateral<T>; \
  template decltype(bilateral<T>) bilateral<T>;                   \
  template decltype(bilateral_backward<T>) bilateral_backward<T>
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::image
