#include "bindings.hpp"

namespace zono::bindings {
namespace {

template <Real T>
double rigid(const Context& context, const Input<T>& source, const Input<T>& target,
             const Output<T>& transform, std::optional<double> sigma) {
  return align::rigid<T>(context, view(context, source), view(context, target),
                         view(context, transform), {sigma});
}

template <Real T>
void bind(nb::module_& module) {
  module.def("align_rigid", rigid<T>, "context"_a, array_arg("source"), array_arg("target"),
             array_arg("transform"), "sigma"_a.none(), ReleaseGil());
}

}  // namespace

void bind_align(nb::module_& module) {
  bind<float>(module);
  bind<double>(module);
}

}  // namespace zono::bindings
