#include "bindings.hpp"

namespace zono::bindings {
namespace {

using lattice::Lattice;

template <Real T>
lattice::Options<T> options_of(const Context& context, const MaybeInput<T>& queries, bool normalize,
                               std::optional<double> scale = {}, bool gaussian = false) {
  using enum lattice::PositionGradient;
  return {normalize, view(context, queries), scale, gaussian ? kGaussian : kExact};
}

template <Real T>
void filter(const Context& context, const Input<T>& values, const Input<T>& positions,
            const MaybeInput<T>& queries, const Output<T>& out, bool normalize,
            std::optional<double> scale, bool gaussian, Tape* tape) {
  lattice::gaussian_filter<T>(
      context, view(context, values), view(context, positions), view(context, out),
      options_of<T>(context, queries, normalize, scale, gaussian), to_fill<T>(tape));
}

template <Real T>
void filter_backward(const Context& context, const Input<T>& grad, const Input<T>& values,
                     const Input<T>& positions, const MaybeInput<T>& queries,
                     const MaybeOutput<T>& d_values, const MaybeOutput<T>& d_positions,
                     const MaybeOutput<T>& d_queries, bool normalize, std::optional<double> scale,
                     bool gaussian, const Tape* tape) {
  lattice::gaussian_filter_backward<T>(
      context, view(context, grad), view(context, values), view(context, positions),
      {view(context, d_values), view(context, d_positions), view(context, d_queries)},
      options_of<T>(context, queries, normalize, scale, gaussian), to_read<T>(tape));
}

template <Real T>
Lattice<T> build(const Context& context, const Input<T>& positions, const MaybeInput<T>& support) {
  return {context, view(context, positions), view(context, support)};
}

template <Real T>
void apply(const Lattice<T>& lattice, const Context& context, const Input<T>& values,
           const MaybeInput<T>& queries, const Output<T>& out, bool normalize) {
  lattice.filter(context, view(context, values), view(context, out),
                 options_of<T>(context, queries, normalize));
}

template <Real T>
void apply_backward(const Lattice<T>& lattice, const Context& context, const Input<T>& grad,
                    const MaybeInput<T>& queries, const Output<T>& d_values, bool normalize) {
  lattice.filter_backward(context, view(context, grad), view(context, d_values),
                          options_of<T>(context, queries, normalize));
}

template <Real T>
void bind(nb::module_& module, const char* lattice_name) {
  module.def("gaussian_filter", filter<T>, "context"_a, array_arg("values"), array_arg("positions"),
             array_arg("queries").none(), array_arg("out"), "normalize"_a, "scale"_a.none(),
             "gaussian"_a, "tape"_a.none(), ReleaseGil());
  module.def("gaussian_filter_backward", filter_backward<T>, "context"_a, array_arg("grad"),
             array_arg("values"), array_arg("positions"), array_arg("queries").none(),
             array_arg("d_values").none(), array_arg("d_positions").none(),
             array_arg("d_queries").none(), "normalize"_a, "scale"_a.none(), "gaussian"_a,
             "tape"_a.none(), ReleaseGil());
  nb::class_<Lattice<T>>(module, lattice_name)
      .def_prop_ro("num_vertices", &Lattice<T>::num_vertices)
      .def("filter", apply<T>, "context"_a, array_arg("values"), array_arg("queries").none(),
           array_arg("out"), "normalize"_a, ReleaseGil())
      .def("filter_backward", apply_backward<T>, "context"_a, array_arg("grad"),
           array_arg("queries").none(), array_arg("d_values"), "normalize"_a, ReleaseGil());
  module.def("build_lattice", build<T>, "context"_a, array_arg("positions"),
             array_arg("support").none(), ReleaseGil());
}

}  // namespace

void bind_lattice(nb::module_& module) {
  bind<float>(module, "Lattice32");
  bind<double>(module, "Lattice64");
}

}  // namespace zono::bindings
