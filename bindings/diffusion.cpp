#include "bindings.hpp"

namespace zono::bindings {
namespace {

template <Real T>
void diffuse(const Context& context, const Input<T>& pixels, const Input<T>& tensors,
             const Output<T>& out, double time, image::Scheme scheme) {
  image::diffuse<T>(context, view(context, pixels), view(context, tensors), time,
                    view(context, out), scheme);
}

template <Real T>
void enhance(const Context& context, const Input<T>& pixels, const Output<T>& out,
             const image::EnhanceOptions& options) {
  image::enhance<T>(context, view(context, pixels), view(context, out), options);
}

template <Real T>
void bind(nb::module_& module) {
  module.def("diffuse", diffuse<T>, "context"_a, array_arg("image"), array_arg("tensors"),
             array_arg("out"), "time"_a, "scheme"_a, ReleaseGil());
  module.def("enhance", enhance<T>, "context"_a, array_arg("image"), array_arg("out"), "options"_a,
             ReleaseGil());
}

}  // namespace

void bind_diffusion(nb::module_& module) {
  nb::enum_<image::Scheme>(module, "Scheme")
      .value("explicit", image::Scheme::kExplicit)
      .value("implicit", image::Scheme::kImplicit);
  nb::enum_<image::Enhancement>(module, "Enhancement")
      .value("coherence", image::Enhancement::kCoherence)
      .value("edge", image::Enhancement::kEdge);
  nb::class_<image::EnhanceOptions>(module, "EnhanceOptions")
      .def(nb::init<image::Enhancement, double, index_t, double, double, double, double,
                    std::optional<int>>(),
           "kind"_a, "time"_a, "updates"_a, "sigma"_a, "rho"_a, "contrast"_a, "alpha"_a,
           "channel_axis"_a.none());
  bind<float>(module);
  bind<double>(module);
}

}  // namespace zono::bindings
