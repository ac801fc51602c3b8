#include <cstdint>

#include "bindings.hpp"

namespace zono::bindings {
namespace {

template <Real T>
void decompose(const Context& context, const Input<T>& matrices, const Output<T>& weights,
               const Output<std::int32_t>& offsets, bool packed) {
  voronoi::decompose<T>(context, view(context, matrices), view(context, weights),
                        view(context, offsets), {.packed = packed});
}

template <Real T>
void decompose_backward(const Context& context, const Input<T>& grad, const Input<T>& matrices,
                        const Output<T>& d_matrices, bool packed) {
  voronoi::decompose_backward<T>(context, view(context, grad), view(context, matrices),
                                 view(context, d_matrices), {.packed = packed});
}

template <Real T>
void reduce(const Context& context, const Input<T>& matrices, const Output<std::int32_t>& basis,
            const Output<std::int64_t>& vertex, const Output<T>& objective, bool packed) {
  voronoi::reduce<T>(context, view(context, matrices),
                     {view(context, basis), view(context, vertex), view(context, objective)},
                     {.packed = packed});
}

template <Real T, class Offset>
void reconstruct(const Context& context, const Input<T>& weights, const Input<Offset>& offsets,
                 const Output<T>& matrices) {
  voronoi::reconstruct<T, Offset>(context, view(context, weights), view(context, offsets),
                                  view(context, matrices));
}

template <Real T>
void bind(nb::module_& module) {
  module.def("decompose", decompose<T>, "context"_a, array_arg("matrices"), array_arg("weights"),
             array_arg("offsets"), "packed"_a, ReleaseGil());
  module.def("decompose_backward", decompose_backward<T>, "context"_a, array_arg("grad"),
             array_arg("matrices"), array_arg("d_matrices"), "packed"_a, ReleaseGil());
  module.def("reduce", reduce<T>, "context"_a, array_arg("matrices"), array_arg("basis"),
             array_arg("vertex"), array_arg("objective"), "packed"_a, ReleaseGil());
  module.def("reconstruct", reconstruct<T, std::int32_t>, "context"_a, array_arg("weights"),
             array_arg("offsets"), array_arg("matrices"), ReleaseGil());
  module.def("reconstruct", reconstruct<T, double>, "context"_a, array_arg("weights"),
             array_arg("offsets"), array_arg("matrices"), ReleaseGil());
}

}  // namespace

void bind_voronoi(nb::module_& module) {
  bind<float>(module);
  bind<double>(module);
}

}  // namespace zono::bindings
