// The front end of models with any terms.

#include "zono/mean_field.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "core/call/call.hpp"
#include "image/crf/inference.hpp"
#include "image/pixels.hpp"

namespace zono::image {
namespace {

/// Kernels want a row for each point.
Layout by_point(index_t rows, index_t points) {
  Layout layout({rows, points});
  layout.move_last(0);
  return layout;
}

}  // namespace

template <Real T>
struct MeanField<T>::State {
  Device device;
  crf::Table table;
  std::shared_ptr<const Array<T, 2>> logits{};  ///< Null while the unary energies are zero.
  std::vector<std::shared_ptr<const crf::Term<T>>> terms{};

  Layout layout() const { return by_point(table.labels, table.points); }

  template <class Body>
  void run(const Context& context, const Body& body) const {
    if (context.device != device) {
      throw_invalid("the model lies on ", device.name(), ", not on ", context.device.name());
    }
    run_call(context, {"MeanField"}, body);
  }

  template <class AnyBackend>
  Input<T> read(Call<AnyBackend>& call, const char* name, const AnyView<const T>& view,
                const char* rule = "must be finite") const {
    require_shape(name, view.shape(), layout().shape);
    return call.input(name, view, layout(), rule);
  }

  template <class AnyBackend>
  T* output(Call<AnyBackend>& call, const AnyView<T>& out) const {
    require_shape("out", out.shape(), layout().shape);
    return call.output("out", out, layout());
  }

  /// Calls `body(inference, overflow)`.
  template <class AnyBackend, class Body>
  void with_inference(Call<AnyBackend>& call, const Body& body) const {
    const AnyBackend& backend = call.backend();
    const Check overflow = lattice::overflow_check(call);
    Array<T, 2> level;
    if (!logits) {
      const auto energies = zeros<T>(backend, table.size());
      level =
          crf::read_logits(backend, table, Input<T>{energies.data(), overflow}, T{-1}, overflow);
    }
    crf::Model<T> model{table, logits ? logits->data() : level.data(), {}, overflow};
    for (const auto& term : terms) {
      model.terms.push_back(term.get());
    }
    body(crf::Inference(backend, model), overflow);
  }

  template <class AnyBackend>
  void add_term(Call<AnyBackend>& call, const lattice::Points<T>& points,
                const TermOptions<T>& options) {
    const double scale = options.normalization == Normalization::kNone
                             ? options.scale.value_or(lattice::gaussian_scale(points.dimension))
                             : 1;
    crf::require_weight<T>("weight", options.weight * scale);
    crf::Mixing<T> mixing;
    if (const auto& costs = options.compatibility) {
      const bool is_diagonal = costs->rank() == 1;
      require_shape("compatibility", costs->shape(), Shape(is_diagonal ? 1 : 2, table.labels));
      mixing = crf::read_mixing(
          call.backend(), call.input("compatibility", *costs, Layout(costs->shape())), table.labels,
          is_diagonal ? crf::CostForm::kDiagonal : crf::CostForm::kMatrix);
    }
    terms.push_back(std::make_shared<const crf::Term<T>>(
        crf::make_term(call, points, options.weight * scale, std::move(mixing),
                       options.normalization, lattice::overflow_check(call))));
  }
};

template <Real T>
MeanField<T>::MeanField(State state) : state_(std::make_shared<const State>(std::move(state))) {}

template <Real T>
MeanField<T>::MeanField(const Context& context, index_t points, index_t labels)
    : MeanField(State{context.device, {points, labels}}) {
  if (points < 0 || labels < 1) {
    throw_invalid("a model cannot have ", points, " points and ", labels, " labels");
  }
  product({points, labels, crf::kPackSize});  // Refuses sizes that would overflow.
}

template <Real T>
MeanField<T> MeanField<T>::with_unary(const Context& context, const AnyView<const T>& unary) const {
  State state = *state_;
  state.run(context, [&](auto& call) {
    const Input<T> energies = state.read(call, "unary", unary, "must be finite or +inf");
    const Check all_forbidden = call.check([](index_t point) {
      throw_invalid("unary[:, ", point, "] is all +inf, which forbids every label");
    });
    state.logits = std::make_shared<const Array<T, 2>>(
        crf::read_logits(call.backend(), state.table, energies, T{-1}, all_forbidden));
  });
  return MeanField(std::move(state));
}

template <Real T>
MeanField<T> MeanField<T>::with_term(const Context& context, const AnyView<const T>& features,
                                     const TermOptions<T>& options) const {
  State state = *state_;
  const index_t count = state.table.points;
  if (features.rank() != 2 || features.extent(1) != count || features.extent(0) < 1 ||
      features.extent(0) > lattice::kMaxDimension) {
    throw_invalid("features must have shape (d, ", count, ") with d from 1 to ",
                  lattice::kMaxDimension, ", not ", format_shape(features.shape()));
  }
  state.run(context, [&](auto& call) {
    const lattice::Points<T> points{
        .features = call.input("features", features, by_point(features.extent(0), count),
                               "must be finite and at most 1e7 in magnitude"),
        .count = count,
        .per_item = count,
        .dimension = static_cast<int>(features.extent(0))};
    state.add_term(call, points, options);
  });
  return MeanField(std::move(state));
}

template <Real T>
MeanField<T> MeanField<T>::with_pixel_term(const Context& context, const AnyView<const T>& image,
                                           const std::vector<double>& sigma_space,
                                           const std::vector<double>& sigma_range,
                                           const TermOptions<T>& options) const {
  State state = *state_;
  const ImageAxes axes("image", image.shape(), -1, image.rank() - 1);
  lattice::Points<T> pixels = pixel_points<T>(axes, sigma_space, sigma_range);
  if (pixels.count != state.table.points) {
    throw_invalid("image must have ", state.table.points, " pixels, not the shape ",
                  format_shape(image.shape()));
  }
  state.run(context, [&](auto& call) {
    pixels.features = call.input("image", image, axes.layout(), kGuideRule);
    state.add_term(call, pixels, options);
  });
  return MeanField(std::move(state));
}

template <Real T>
void MeanField<T>::infer(const Context& context, index_t iterations, const AnyView<T>& out) const {
  crf::require_iterations(iterations);
  state_->run(context, [&](auto& call) {
    T* result = state_->output(call, out);
    state_->with_inference(call, [&](const auto& inference, Check /*overflow*/) {
      inference.run(iterations, result);
    });
  });
}

template <Real T>
void MeanField<T>::step(const Context& context, const AnyView<const T>& probabilities,
                        const AnyView<T>& out) const {
  state_->run(context, [&](auto& call) {
    const Input<T> start = state_->read(call, "Q", probabilities);
    T* result = state_->output(call, out);
    state_->with_inference(call, [&](const auto& inference, Check overflow) {
      inference.score(start, result);
      crf::softmax(call.backend(), state_->table, result, overflow);
    });
  });
}

template <Real T>
double MeanField<T>::divergence(const Context& context,
                                const AnyView<const T>& probabilities) const {
  double total = 0;
  state_->run(context, [&](auto& call) {
    const Input<T> given = state_->read(call, "Q", probabilities);
    auto scores = call.backend().template allocate<T>(state_->table.size());
    state_->with_inference(call, [&](const auto& inference, Check /*overflow*/) {
      inference.score(given, scores.data());
    });
    total = crf::free_energy(call.backend(), state_->table, given, std::as_const(scores).data());
  });
  return total;
}

template <Real T>
Device MeanField<T>::device() const {
  return state_->device;
}

template class MeanField<float>;
template class MeanField<double>;

}  // namespace zono::image
