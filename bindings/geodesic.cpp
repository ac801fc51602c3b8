#include "bindings.hpp"

namespace zono::bindings {
namespace {

template <Real T>
void distance(const Context& context, const Input<T>& metric, const Input<std::int64_t>& sources,
              const std::optional<Input<bool>>& walls, const MaybeInput<double>& source_values,
              const Output<T>& out, const std::vector<double>& spacing) {
  geodesic::distance<T>(context, view(context, metric), view(context, sources), view(context, out),
                        {spacing, view(context, walls), view(context, source_values)});
}

template <Real T>
geodesic::Paths<T> paths(const Context& context, const Input<T>& distance, const Input<T>& metric,
                         const Input<double>& tips, const std::vector<double>& spacing) {
  return geodesic::paths<T>(context, view(context, distance), view(context, metric),
                            view(context, tips), spacing);
}

template <Real T>
void bind(nb::module_& module, const char* paths_name) {
  using Paths = geodesic::Paths<T>;
  nb::class_<Paths>(module, paths_name)
      .def_ro("starts", &Paths::starts)
      .def(
          "deliver",
          [](const Paths& found, const Context& context, const Output<T>& points) {
            deliver(context, found.points, points);
          },
          "context"_a, array_arg("points"), ReleaseGil());
  module.def("geodesic_distance", distance<T>, "context"_a, array_arg("metric"),
             array_arg("sources"), array_arg("walls").none(), array_arg("source_values").none(),
             array_arg("out"), "spacing"_a, ReleaseGil());
  module.def("geodesic_paths", paths<T>, "context"_a, array_arg("distance"), array_arg("metric"),
             array_arg("tips"), "spacing"_a, ReleaseGil());
}

}  // namespace

void bind_geodesic(nb::module_& module) {
  bind<float>(module, "Paths32");
  bind<double>(module, "Paths64");
}

}  // namespace zono::bindings
