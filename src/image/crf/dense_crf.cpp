// The front end of the usual model: a term in space, and one in space and colour.

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "core/call/call.hpp"
#include "image/crf/backward.hpp"
#include "image/crf/inference.hpp"
#include "image/extremes.hpp"
#include "image/option_gradient.hpp"
#include "image/pixels.hpp"
#include "image/signatures.hpp"
#include "zono/image.hpp"

namespace zono::image {

template <Real T>
struct CrfRecording {
  Shape fingerprint;
  std::array<crf::Term<T>, 2> terms;
  Array<T, 3> history;
};

namespace {

constexpr const char* kProbabilityRule =
    "must be from 0 to 1; for logits or log-probabilities, pass logits=True";

double default_sigma_range(const Extremes& image) {
  const double white = white_of(image.least, image.greatest);
  if (white == 1 &&
      !(crf::is_about_unit_range(image.least) && crf::is_about_unit_range(image.greatest))) {
    throw_invalid("image runs from ", image.least, " to ", image.greatest,
                  ", which is no known scale: give sigma_range in its units");
  }
  return 13 * (white / 255);
}

/// The arguments that the forward and the backward call share.
template <Real T>
class DenseCrf {
 public:
  DenseCrf(GivenShapes shapes, const CrfOptions<T>& options)
      : options_(options),
        match_(kDenseCrf, shapes),
        label_axes_("probabilities", match_.shape("probabilities"), options.channel_axis,
                    options.spatial_ndim),
        image_axes_(label_axes_.of_guide("image", match_.shape("image"))),
        grid_(grid_points<T>(label_axes_, "sigma_smooth", options.sigma_smooth)),
        pixels_(
            pixel_points<T>(image_axes_, options.sigma_space,
                            options.sigma_range.empty() ? std::vector{1.0} : options.sigma_range)),
        is_paired_(label_axes_.channels() == 1),
        table_{pixels_.count, is_paired_ ? 2 : label_axes_.channels()} {
    if (table_.labels == 0) {
      throw_invalid("probabilities must have at least one label, not the shape ",
                    format_shape(match_.shape("probabilities")));
    }
    if (shapes[2]) {
      require_shape("compatibility", match_.shape("compatibility"), cost_layout().shape);
    }
    crf::require_iterations(options.iterations);
    crf::require_weight<T>("weight_smooth", options.weight_smooth);
    crf::require_weight<T>("weight", options.weight);
    // A batch has one white, so mapped items must find theirs one by one.
    if (!options.sigma_range.empty()) {
      match_.set_batch_rank("probabilities", label_axes_.own_batch_rank(to_shape(shapes[0])));
      match_.set_batch_rank("image", image_axes_.own_batch_rank(to_shape(shapes[1])));
    }
  }

  const Match& match() const { return match_; }
  Layout layout() const { return label_axes_.layout(); }

  template <class AnyBackend>
  void read(Call<AnyBackend>& call, const AnyView<const T>& probabilities,
            const AnyView<const T>& image) {
    probabilities_ = call.input("probabilities", probabilities, layout(),
                                options_.logits ? "must be finite or -inf" : kProbabilityRule);
    if (is_paired_) {
      const crf::Pairing pairing =
          options_.logits
              ? crf::Pairing{std::nullopt, -std::numeric_limits<double>::infinity(), kGreatest}
              : crf::Pairing{1, -crf::kOvershoot, 1 + crf::kOvershoot};
      pairs_ = crf::pair_up(call.backend(), table_.points, probabilities_, pairing);
      // A bad pair fails the check again, but the lower index, which is the channel's, is kept.
      probabilities_.data = pairs_.data();
    }
    pixels_.features = call.input("image", image, image_axes_.layout(), kGuideRule);
    if (options_.sigma_range.empty()) {
      const Extremes extremes = find_extremes(call.backend(), pixels_.features.data,
                                              pixels_.count * pixels_.stored_axes());
      default_range_ = default_sigma_range(extremes);
      std::fill_n(pixels_.sigma.begin() + pixels_.grid_axes, pixels_.stored_axes(), default_range_);
    }
    if (options_.compatibility) {
      costs_ = call.input("compatibility", *options_.compatibility, cost_layout());
    }
  }

  /// The recording has a history only if `keeps_history`.
  template <class AnyBackend>
  CrfRecording<T> infer(Call<AnyBackend>& call, T* out, bool keeps_history) const {
    const AnyBackend& backend = call.backend();
    const Array<T, 2> logits = read_logits(call);
    const Check overflow = lattice::overflow_check(call);
    const index_t kept = keeps_history ? options_.iterations + 1 : 0;
    Array<T, 3> history(backend.context(), {kept, table_.points, table_.labels});
    const auto term = [&](const lattice::Points<T>& points, double weight) {
      return crf::make_term(call, points, weight, mixing(backend, crf::CostForm::kMatrix),
                            Normalization::kSymmetric, overflow);
    };
    std::array terms{term(grid_, options_.weight_smooth), term(pixels_, options_.weight)};
    call.close_checks();
    const crf::Model<T> model{table_, logits.data(), {&terms.front(), &terms.back()}, overflow};
    const crf::Inference inference(backend, model);
    auto pairs = backend.template allocate<T>(pairs_.size());
    T* const result = is_paired_ ? pairs.data() : out;
    T* const states = keeps_history ? history.data() : nullptr;
    options_.logits ? inference.run_logarithmic(options_.iterations, result, states)
                    : inference.run(options_.iterations, result, states);
    if (is_paired_) {
      crf::collapse_pairs(backend, pairs, options_.logits, out);
    }
    return {fingerprint(backend.context()), std::move(terms), std::move(history)};
  }

  template <class AnyBackend>
  void pull_back(Call<AnyBackend>& call, const CrfRecording<T>& recording, const Input<T>& grad,
                 const CrfGradients<T>& gradients) const {
    const AnyBackend& backend = call.backend();
    if (recording.fingerprint != fingerprint(backend.context())) {
      throw_invalid("tape was recorded with other arguments");
    }
    T* const d_probabilities = call.output("d_probabilities", gradients.probabilities, layout());
    Array<T, 1> grad_pairs;
    Array<T, 1> d_pairs;
    if (is_paired_) {
      const auto offset = options_.logits ? std::optional(0.0) : std::nullopt;
      grad_pairs = crf::pair_up(backend, table_.points, grad, {offset, -kGreatest, kGreatest});
      d_pairs = backend.template allocate<T>(table_.size());
    }
    auto shares = zeros<double>(backend, kShares);
    const auto if_wanted = [&](bool is_wanted, int first) {
      return is_wanted ? shares.data() + first : nullptr;
    };
    const crf::Pullback<T> pullback{
        .grad = {is_paired_ ? grad_pairs.data() : grad.data, grad.check},
        .logits = options_.logits ? probabilities_.data : nullptr,
        .d_logits = is_paired_ ? d_pairs.data() : d_probabilities,
        .d_costs = call.output("d_compatibility", gradients.compatibility, cost_layout()),
        .terms = {{&grid_, nullptr, if_wanted(gradients.sigma_smooth.has_value(), kOfGrid),
                   if_wanted(gradients.weight_smooth.has_value(), kOfWeights)},
                  {&pixels_, call.output("d_image", gradients.image, image_axes_.layout()),
                   if_wanted(gradients.sigma_space || gradients.sigma_range, kOfPixels),
                   if_wanted(gradients.weight.has_value(), kOfWeights + 1)}}};
    const crf::Model<T> model{table_,
                              nullptr,
                              {&recording.terms.front(), &recording.terms.back()},
                              lattice::overflow_check(call)};
    const crf::Mixing<T> transposed = mixing(backend, crf::CostForm::kTransposedMatrix);
    crf::Backward(backend, model, transposed, pullback)
        .run(options_.iterations, recording.history.data());
    write_option_gradients(call, gradients, shares.data(), model.overflow);
    if (d_probabilities != nullptr && !options_.logits) {
      crf::through_logarithm(backend, table_, probabilities_.data, pullback.d_logits,
                             model.overflow);
    }
    if (d_probabilities != nullptr && is_paired_) {
      crf::collapse_pairs(backend, d_pairs, !options_.logits, d_probabilities);
    }
  }

 private:
  static constexpr double kGreatest = std::numeric_limits<T>::max();

  /// Where the shares of the options' gradients begin.
  static constexpr int kOfGrid = 0;
  static constexpr int kOfPixels = lattice::kMaxDimension;
  static constexpr int kOfWeights = 2 * lattice::kMaxDimension;
  static constexpr int kShares = kOfWeights + 2;

  template <class AnyBackend>
  void write_option_gradients(Call<AnyBackend>& call, const CrfGradients<T>& gradients,
                              const double* shares, Check overflow) const {
    const int axes = grid_.grid_axes;
    const std::vector<double> ranges =
        options_.sigma_range.empty() ? std::vector{default_range_} : options_.sigma_range;
    write_sigma_gradient(call, "d_sigma_smooth", gradients.sigma_smooth,
                         {shares + kOfGrid, axes, true}, options_.sigma_smooth, overflow);
    write_sigma_gradient(call, "d_sigma_space", gradients.sigma_space,
                         {shares + kOfPixels, axes, true}, options_.sigma_space, overflow);
    write_sigma_gradient(call, "d_sigma_range", gradients.sigma_range,
                         {shares + kOfPixels + axes, pixels_.stored_axes()}, ranges, overflow);
    write_option_gradient(call, "d_weight_smooth", gradients.weight_smooth,
                          {shares + kOfWeights, 1}, {1}, overflow);
    write_option_gradient(call, "d_weight", gradients.weight, {shares + kOfWeights + 1, 1}, {1},
                          overflow);
  }

  template <class AnyBackend>
  Array<T, 2> read_logits(Call<AnyBackend>& call) const {
    if (!options_.logits) {
      return crf::logits_of_probabilities(call.backend(), table_, probabilities_);
    }
    const Shape pixels = joined(label_axes_.batch(), label_axes_.spatial());
    const Check all_forbidden = call.check([pixels](index_t point) {
      throw_invalid("probabilities are all -inf at ", name_element("the pixel ", pixels, point),
                    ", which forbids every label");
    });
    return crf::read_logits(call.backend(), table_, probabilities_, T{1}, all_forbidden);
  }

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
  Match match_;
  ImageAxes label_axes_;
  ImageAxes image_axes_;
  lattice::Points<T> grid_;
  lattice::Points<T> pixels_;

  /// Whether one channel stands for two labels.
  bool is_paired_;

  double default_range_ = 0;
  crf::Table table_;
  Array<T, 1> pairs_;
  Input<T> probabilities_;
  std::optional<Input<T>> costs_;
};

}  // namespace

template <Real T>
Match match_dense_crf(GivenShapes shapes, const CrfOptions<T>& options) {
  return DenseCrf<T>(shapes, options).match();
}

template <Real T>
void dense_crf(const Context& context, const AnyView<const T>& probabilities,
               const AnyView<const T>& image, const AnyView<T>& out, const CrfOptions<T>& options,
               CrfTape<T>* tape) {
  DenseCrf<T> job(shapes_of(probabilities, image, options.compatibility), options);
  job.match().require_results(shapes_of(out));
  run_call(context, {"dense_crf", Needs::kWaits}, [&](auto& call) {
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
  DenseCrf<T> job(shapes_of(probabilities, image, options.compatibility), options);
  require_shape("grad", grad.shape(), probabilities.shape());
  require_gradient_shape("d_probabilities", gradients.probabilities, std::optional(probabilities));
  require_gradient_shape("d_image", gradients.image, std::optional(image));
  require_gradient_shape("d_compatibility", gradients.compatibility, options.compatibility);
  require_option_gradient("d_sigma_smooth", gradients.sigma_smooth, options.sigma_smooth.size());
  require_option_gradient("d_weight_smooth", gradients.weight_smooth, 1);
  require_option_gradient("d_sigma_space", gradients.sigma_space, options.sigma_space.size());
  require_option_gradient("d_sigma_range", gradients.sigma_range,
                          std::max<std::size_t>(options.sigma_range.size(), 1));
  require_option_gradient("d_weight", gradients.weight, 1);
  run_call(context, {"dense_crf", Needs::kWaits, Direction::kBackward}, [&](auto& call) {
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

#define ZONO_INSTANTIATE(T)                                 \
  template decltype(match_dense_crf<T>) match_dense_crf<T>; \
  template decltype(dense_crf<T>) dense_crf<T>;             \
  template decltype(dense_crf_backward<T>) dense_crf_backward<T>
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::image
