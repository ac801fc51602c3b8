#include "bindings.hpp"

namespace zono::bindings {
namespace {

/// The options of the bilateral filter that do not depend on the precision.
struct BilateralSettings {
  std::vector<double> sigma_space;
  std::vector<double> sigma_range;
  std::optional<int> channel_axis;
  std::optional<int> spatial_ndim;
  std::vector<double> origin;

  template <Real T>
  image::BilateralOptions<T> with(const std::optional<AnyView<const T>>& guide) const {
    return {sigma_space, sigma_range, guide, channel_axis, spatial_ndim, origin};
  }
};

template <Real T>
void bilateral(const Context& context, const Input<T>& pixels, const MaybeInput<T>& guide,
               const Output<T>& out, const BilateralSettings& settings, Tape* tape) {
  image::bilateral<T>(context, view(context, pixels), view(context, out),
                      settings.with<T>(view(context, guide)), to_fill<T>(tape));
}

template <Real T>
void bilateral_backward(const Context& context, const Input<T>& grad, const Input<T>& pixels,
                        const MaybeInput<T>& guide, const MaybeOutput<T>& d_image,
                        const MaybeOutput<T>& d_guide, const BilateralSettings& settings,
                        const Tape* tape) {
  image::bilateral_backward<T>(context, view(context, grad), view(context, pixels),
                               {view(context, d_image), view(context, d_guide)},
                               settings.with<T>(view(context, guide)), to_read<T>(tape));
}

template <Real T>
void photo_smooth(const Context& context, const Input<T>& stylized, const Input<T>& content,
                  const Output<T>& out, double lam, std::optional<double> content_scale) {
  image::photo_smooth<T>(context, view(context, stylized), view(context, content),
                         view(context, out), {lam, content_scale});
}

template <Real T>
void matte(const Context& context, const Input<T>& pixels, const Input<T>& trimap,
           const Output<T>& alpha, const image::MatteOptions& options) {
  image::matte<T>(context, view(context, pixels), view(context, trimap), view(context, alpha),
                  options);
}

template <Real T>
void bind(nb::module_& module) {
  module.def("photo_smooth", photo_smooth<T>, "context"_a, array_arg("stylized"),
             array_arg("content"), array_arg("out"), "lam"_a, "content_scale"_a.none(),
             ReleaseGil());
  module.def("matte", matte<T>, "context"_a, array_arg("image"), array_arg("trimap"),
             array_arg("alpha"), "options"_a, ReleaseGil());
  module.def("bilateral", bilateral<T>, "context"_a, array_arg("image"), array_arg("guide").none(),
             array_arg("out"), "settings"_a, "tape"_a.none(), ReleaseGil());
  module.def("bilateral_backward", bilateral_backward<T>, "context"_a, array_arg("grad"),
             array_arg("image"), array_arg("guide").none(), array_arg("d_image").none(),
             array_arg("d_guide").none(), "settings"_a, "tape"_a.none(), ReleaseGil());
}

}  // namespace

void bind_image(nb::module_& module) {
  using Numbers = std::vector<double>;
  nb::class_<BilateralSettings>(module, "BilateralSettings")
      .def(nb::init<Numbers, Numbers, std::optional<int>, std::optional<int>, Numbers>(),
           "sigma_space"_a, "sigma_range"_a, "channel_axis"_a.none(), "spatial_ndim"_a.none(),
           "origin"_a);
  nb::class_<image::MatteOptions>(module, "MatteOptions")
      .def(nb::init<double, double, std::optional<double>, double>(), "foreground"_a,
           "background"_a, "image_scale"_a.none(), "trimap_scale"_a);
  module.def("white_of", image::white_of, "least"_a, "greatest"_a);
  bind<float>(module);
  bind<double>(module);
}

}  // namespace zono::bindings
