#include "bindings.hpp"

namespace zono::bindings {
namespace {

using Numbers = std::vector<double>;

/// The options of `dense_crf` that do not depend on the precision.
struct CrfSettings {
  index_t iterations;
  Numbers sigma_smooth;
  double weight_smooth;
  Numbers sigma_space;
  Numbers sigma_range;
  double weight;
  int spatial_ndim;
  int channel_axis;
  bool logits;

  template <Real T>
  image::CrfOptions<T> with(const std::optional<AnyView<const T>>& compatibility) const {
    return {iterations, sigma_smooth,  weight_smooth, sigma_space,  sigma_range,
            weight,     compatibility, spatial_ndim,  channel_axis, logits};
  }
};

template <Real T>
void dense_crf(const Context& context, const Input<T>& probabilities, const Input<T>& pixels,
               const MaybeInput<T>& compatibility, const Output<T>& out,
               const CrfSettings& settings, Tape* tape) {
  image::dense_crf<T>(context, view(context, probabilities), view(context, pixels),
                      view(context, out), settings.with<T>(view(context, compatibility)),
                      to_fill<T, image::CrfTape<T>>(tape));
}

template <Real T>
void dense_crf_backward(const Context& context, const Input<T>& grad, const Input<T>& probabilities,
                        const Input<T>& pixels, const MaybeInput<T>& compatibility,
                        const MaybeOutput<T>& d_probabilities, const MaybeOutput<T>& d_image,
                        const MaybeOutput<T>& d_compatibility, const CrfSettings& settings,
                        const Tape* tape) {
  image::dense_crf_backward<T>(
      context, view(context, grad), view(context, probabilities), view(context, pixels),
      {view(context, d_probabilities), view(context, d_image), view(context, d_compatibility)},
      settings.with<T>(view(context, compatibility)), to_read<T, image::CrfTape<T>>(tape));
}

template <Real T>
void bind(nb::module_& module) {
  module.def("dense_crf", dense_crf<T>, "context"_a, array_arg("probabilities"), array_arg("image"),
             array_arg("compatibility").none(), array_arg("out"), "settings"_a, "tape"_a.none(),
             ReleaseGil());
  module.def("dense_crf_backward", dense_crf_backward<T>, "context"_a, array_arg("grad"),
             array_arg("probabilities"), array_arg("image"), array_arg("compatibility").none(),
             array_arg("d_probabilities").none(), array_arg("d_image").none(),
             array_arg("d_compatibility").none(), "settings"_a, "tape"_a.none(), ReleaseGil());
}

// pydensecrf, which the general model serves, has float32 only.
using Model = image::MeanField<float>;

struct TermSettings {
  double weight;
  int normalization;
  double scale;

  image::TermOptions<float> with(const std::optional<AnyView<const float>>& compatibility) const {
    return {weight, compatibility, static_cast<image::Normalization>(normalization), scale};
  }
};

/// Results are allocated with a row for each point, which spares a copy.
AnyView<float> transposed(const AnyView<float>& out) {
  return {out.data(), Shape(out.shape().rbegin(), out.shape().rend()),
          Shape(out.strides().rbegin(), out.strides().rend())};
}

Model with_unary(const Model& model, const Context& context, const Input<float>& unary) {
  return model.with_unary(context, view(context, unary));
}

Model with_term(const Model& model, const Context& context, const Input<float>& features,
                const MaybeInput<float>& compatibility, const TermSettings& settings) {
  return model.with_term(context, view(context, features),
                         settings.with(view(context, compatibility)));
}

Model with_pixel_term(const Model& model, const Context& context, const Input<float>& pixels,
                      const MaybeInput<float>& compatibility, const TermSettings& settings,
                      const Numbers& sigma_space, const Numbers& sigma_range) {
  return model.with_pixel_term(context, view(context, pixels), sigma_space, sigma_range,
                               settings.with(view(context, compatibility)));
}

void infer(const Model& model, const Context& context, const Output<float>& out,
           index_t iterations) {
  model.infer(context, iterations, transposed(view(context, out)));
}

void step(const Model& model, const Context& context, const Input<float>& probabilities,
          const Output<float>& out) {
  model.step(context, view(context, probabilities), transposed(view(context, out)));
}

double divergence(const Model& model, const Context& context, const Input<float>& probabilities) {
  return model.divergence(context, view(context, probabilities));
}

}  // namespace

void bind_crf(nb::module_& module) {
  nb::class_<CrfSettings>(module, "CrfSettings")
      .def(nb::init<index_t, Numbers, double, Numbers, Numbers, double, int, int, bool>(),
           "iterations"_a, "sigma_smooth"_a, "weight_smooth"_a, "sigma_space"_a, "sigma_range"_a,
           "weight"_a, "spatial_ndim"_a, "channel_axis"_a, "logits"_a);
  bind<float>(module);
  bind<double>(module);

  nb::class_<TermSettings>(module, "TermSettings")
      .def(nb::init<double, int, double>(), "weight"_a, "normalization"_a, "scale"_a);
  nb::class_<Model>(module, "MeanField")
      .def(nb::init<const Context&, index_t, index_t>(), "context"_a, "points"_a, "labels"_a)
      .def("with_unary", with_unary, "context"_a, array_arg("unary"), ReleaseGil())
      .def("with_term", with_term, "context"_a, array_arg("features"),
           array_arg("compatibility").none(), "settings"_a, ReleaseGil())
      .def("with_pixel_term", with_pixel_term, "context"_a, array_arg("image"),
           array_arg("compatibility").none(), "settings"_a, "sigma_space"_a, "sigma_range"_a,
           ReleaseGil())
      .def("infer", infer, "context"_a, array_arg("out"), "iterations"_a, ReleaseGil())
      .def("step", step, "context"_a, array_arg("probabilities"), array_arg("out"), ReleaseGil())
      .def("divergence", divergence, "context"_a, array_arg("probabilities"), ReleaseGil());
}

}  // namespace zono::bindings
