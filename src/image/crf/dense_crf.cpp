// The front end of the usual model: a term in space, and one in space and colour.

#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "core/call.hpp"
#include "image/crf/backward.hpp"
#include "image/crf/inference.hpp"
#include "image/pixels.hpp"
#include "zono/image.hpp"

namespace zono::image {

template <Real T>
struct CrfRecording {
  Shape fingerprint;
  std::array<crf::Term<T>, 2> terms;
  Array<T, 3> history;
};

namespace {

/// The arguments that the forward and the backward call share.
template <Real T>
class DenseCrf {
 public:
  DenseCrf(const AnyView<const T>& probabilities, const AnyView<const T>& image,
           const CrfOptions<T>& options)
      : options_(options),
        label_axes_("probabilities", probabilities.shape(), options.channel_axis,
                    options.spatial_ndim),
        image_axes_(label_axes_.of_guide("image", image.shape())),
        grid_(grid_points<T>(label_axes_, "sigma_smooth", options.sigma_smooth)),
        pixels_(pixel_points<T>(image_axes_, options.sigma_space, options.sigma_range)),
        table_{pixels_.count, label_axes_.channels()} {
    if (table_.labels == 0) {
      throw_invalid("probabilities must have at least one label, not the shape ",
                    format_shape(probabilities.shape()));
    }
    if (options.compatibility) {
      require_shape("compatibility", options.compatibility->shape(), cost_layout().shape);
    }
    crf::require_iterations(options.iterations);
    crf::require_weight<T>("weight_smooth", options.weight_smooth);
    crf::require_weight<T>("weight", options.weight);
  }

  Layout layout() const { return label_axes_.layout(); }

  template <class AnyBackend>
  void read(Call<AnyBackend>& call, const AnyView<const T>& probabilities,
            const AnyView<const T>& image) {
    probabilities_ = call.input("probabilities", probabilities, layout());
    pixels_.features = call.input("image", image, image_axes_.layout(), kGuideRule);
    if (options_.compatibility) {
      costs_ = call.input("compatibility", *options_.compatibility, cost_layout());
    }
  }

  /// The recording has a history only if `keeps_history`.
  template <class AnyBackend>
  CrfRecording<T> infer(Call<AnyBackend>& call, T* out, bool keeps_history) const {
    const AnyBackend& backend = call.backend();
    const Check overflow = lattice::overflow_check(call);
    const index_t states = keeps_history ? options_.iterations + 1 : 0;
    Array<T, 3> history(backend.context(), {states, table_.points, table_.labels});
    const Array<T, 2> logits = crf::logits_of_probabilities(backend, table_, probabilities_);
    const auto term = [&](const lattice::Points<T>& points, double weight) {
      return crf::make_term(call, points, weight, mixing(backend, crf::CostForm::kMatrix),
                            Normalization::kSymmetric, overflow);
    };
    std::array terms{term(grid_, options_.weight_smooth), term(pixels_, options_.weight)};
    call.await_checks();
    const crf::Model<T> model{table_, logits.data(), {&terms.front(), &terms.back()}, overflow};
    crf::Inference(backend, model)
        .run(options_.iterations, out, keeps_history ? history.data() : nullptr);
    return {fingerprint(backend.context()), std::move(terms), std::move(history)};
  }

  template <class AnyBackend>
  void pull_back(Call<AnyBackend>& call, const CrfRecording<T>& recording, const Input<T>& grad,
                 const CrfGradients<T>& gradients) const {
    const AnyBackend& backend = call.backend();
    if (recording.fingerprint != fingerprint(backend.context())) {
      throw_invalid("tape was recorded with other arguments");
    }
    const crf::Pullback<T> pullback{
        .grad = grad,
        .d_logits = call.output("d_probabilities", gradients.probabilities, layout()),
        .d_features = call.output("d_image", gradients.image, image_axes_.layout()),
        .d_costs = call.output("d_compatibility", gradients.compatibility, cost_layout())};
    const crf::Model<T> model{table_,
                              nullptr,
                              {&recording.terms.front(), &recording.terms.back()},
                              lattice::overflow_check(call)};
    const crf::Mixing<T> transposed = mixing(backend, crf::CostForm::kTransposedMatrix);
    crf::Backward(backend, model, transposed, pullback)
        .run(options_.iterations, recording.history.data(), pixels_);
    if (pullback.d_logits != nullptr) {
      crf::through_logarithm(backend, table_, probabilities_.data, pullback.d_logits,
                             model.overflow);
    }
  }

 private:
  Layout cost_layout() const { return Layout({table_.labels, table_.labels}); }

  template <class AnyBackend>
  crf::Mixing<T> mixing(const AnyBackend& backend, crf::CostForm form) const {
    return costs_ ? crf::read_mixing(backend, *costs_, table_.labels, form) : crf::Mixing<T>();
  }

  /// What tells one call's arguments from another's, as far as memory safety goes.
  Shape fingerprint(const Context& context) const {
    return {context.device.cuda_index(), table_.points, table_.labels, pixels_.dimension,
            options_.iterations};
  }

  const CrfOptions<T>& options_;
  ImageAxes label_axes_;
  ImageAxes image_axes_;
  lattice::Points<T> grid_;
  lattice::Points<T> pixels_;
  crf::Table table_;
  Input<T> probabilities_;
  std::optional<Input<T>> costs_;
};

}  // namespace

template <Real T>
void dense_crf(const Context& context, const AnyView<const T>& probabilities,
               const AnyView<const T>& image, const AnyView<T>& out, const CrfOptions<T>& options,
               CrfTape<T>* tape) {
  DenseCrf<T> job(probabilities, image, options);
  require_shape("out", out.shape(), probabilities.shape());
  run_call(context, [&](auto& call) {
    job.read(call, probabilities, image);
    CrfRecording<T> recording =
        job.infer(call, call.output("out", out, job.layout()), tape != nullptr);
    if (tape != nullptr) {
      tape->recording = std::make_shared<const CrfRecording<T>>(std::move(recording));
    }
  });
}

template <Real T>
void dense_crf_backward(const Context& context, const AnyView<const T>& grad,
                        const AnyView<const T>& probabilities, const AnyView<const T>& image,
                        const CrfGradients<T>& gradients, const CrfOptions<T>& options,
                        const CrfTape<T>& tape) {
  DenseCrf<T> job(probabilities, image, options);
  require_shape("grad", grad.shape(), probabilities.shape());
  require_gradient_shape("d_probabilities", gradients.probabilities, std::optional(probabilities));
  require_gradient_shape("d_image", gradients.image, std::optional(image));
  require_gradient_shape("d_compatibility", gradients.compatibility, options.compatibility);
  run_call(context, [&](auto& call) {
    job.read(call, probabilities, image);
    const Input<T> upstream = call.input("grad", grad, job.layout());
    if (tape.recording) {
      job.pull_back(call, *tape.recording, upstream, gradients);
    } else {
      auto result = call.backend().template allocate<T>(product(probabilities.shape()));
      job.pull_back(call, job.infer(call, result.data(), true), upstream, gradients);
    }
  });
}

#define ZONO_INSTANTIATE(T)                                                                      \
  template void dense_crf(const Context&, const AnyView<const T>&, const AnyView<const T>&,      \
                          const AnyView<T>&, const CrfOptions<T>&, CrfTape<T>*);                 \
  template void dense_crf_backward(                                                              \
      const Context&, const AnyView<const T>&, const AnyView<const T>&, const AnyView<const T>&, \
      const CrfGradients<T>&, const CrfOptions<T>&, const CrfTape<T>&)
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::image
