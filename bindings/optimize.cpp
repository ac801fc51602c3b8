#include "bindings.hpp"

namespace zono::bindings {
namespace {

using optimize::Options;
using optimize::Search;

template <Real T>
optimize::Problems<T> problems_of(const Context& context, const Input<T>& x0,
                                  const MaybeInput<T>& data, const MaybeInput<T>& shared,
                                  const MaybeInput<double>& lower,
                                  const MaybeInput<double>& upper) {
  return {view(context, x0), view(context, data), view(context, shared), view(context, lower),
          view(context, upper)};
}

template <Real T>
optimize::Result<T> result_of(const Context& context, const Output<T>& x, const Output<T>& fun,
                              const Output<index_t>& nit, const Output<index_t>& nfev,
                              const Output<index_t>& status) {
  return {view(context, x), view(context, fun), view(context, nit), view(context, nfev),
          view(context, status)};
}

template <Real T>
void minimize(const Context& context, const Input<T>& x0, const MaybeInput<T>& data,
              const MaybeInput<T>& shared, const MaybeInput<double>& lower,
              const MaybeInput<double>& upper, const Output<T>& x, const Output<T>& fun,
              const Output<index_t>& nit, const Output<index_t>& nfev,
              const Output<index_t>& status, const Options& options, const std::string& source) {
  optimize::minimize<T>(context, optimize::Objective{source},
                        problems_of<T>(context, x0, data, shared, lower, upper),
                        result_of<T>(context, x, fun, nit, nfev, status), options);
}

template <Real T>
Search<T> start_search(const Context& context, const Input<T>& x0, const MaybeInput<T>& data,
                       const MaybeInput<T>& shared, const MaybeInput<double>& lower,
                       const MaybeInput<double>& upper, const Options& options, bool is_stepwise) {
  return {context, problems_of<T>(context, x0, data, shared, lower, upper), options, is_stepwise};
}

template <Real T>
void bind_search(nb::module_& module, const char* name) {
  nb::class_<Search<T>> type(module, name);
  type.def("ask", &Search<T>::ask, ReleaseGil());
  type.def("resume", &Search<T>::resume);
  type.def("record", &Search<T>::record, ReleaseGil());
  type.def(
      "run",
      [](Search<T>& search, const Context& context, const std::string& source) {
        search.run(context, {source});
      },
      ReleaseGil());
  type.def(
      "points",
      [](const Search<T>& search, const Context& context, const Output<T>& x,
         const MaybeOutput<T>& data, const MaybeOutput<T>& shared) {
        search.points(context, view(context, x), view(context, data), view(context, shared));
      },
      "context"_a, array_arg("x"), array_arg("data").none(), array_arg("shared").none(),
      ReleaseGil());
  type.def(
      "tell",
      [](Search<T>& search, const Context& context, const Input<T>& values) {
        search.tell(context, view(context, values));
      },
      "context"_a, array_arg("values"), ReleaseGil());
  type.def(
      "read",
      [](const Search<T>& search, const Context& context, const Output<T>& x, const Output<T>& fun,
         const Output<index_t>& nit, const Output<index_t>& nfev, const Output<index_t>& status) {
        search.read(context, result_of<T>(context, x, fun, nit, nfev, status));
      },
      "context"_a, array_arg("x"), array_arg("fun"), array_arg("nit"), array_arg("nfev"),
      array_arg("status"), ReleaseGil());
  type.def(
      "history",
      [](const Search<T>& search, const Context& context, const Output<T>& x,
         const Output<T>& fun) {
        const optimize::History<T> history = search.history(context);
        deliver(context, history.x, x);
        deliver(context, history.fun, fun);
      },
      "context"_a, array_arg("x"), array_arg("fun"), ReleaseGil());
}

template <Real T>
void bind(nb::module_& module, const char* search_name) {
  module.def("minimize", minimize<T>, "context"_a, array_arg("x0"), array_arg("data").none(),
             array_arg("shared").none(), array_arg("lower").none(), array_arg("upper").none(),
             array_arg("x"), array_arg("fun"), array_arg("nit"), array_arg("nfev"),
             array_arg("status"), "options"_a, "source"_a, ReleaseGil());
  bind_search<T>(module, search_name);
  module.def("start_search", start_search<T>, "context"_a, array_arg("x0"),
             array_arg("data").none(), array_arg("shared").none(), array_arg("lower").none(),
             array_arg("upper").none(), "options"_a, "is_stepwise"_a, ReleaseGil());
}

}  // namespace

void bind_optimize(nb::module_& module) {
  using Number = std::optional<double>;
  nb::class_<Options>(module, "MinimizeOptions")
      .def(
          "__init__",
          [](Options* self, int method, Number xtol, Number ftol, std::optional<index_t> maxiter,
             Number target, double beta, double q, std::optional<int> opencl_device) {
            new (self) Options{static_cast<optimize::Method>(method),
                               xtol,
                               ftol,
                               maxiter,
                               target,
                               beta,
                               q,
                               opencl_device};
          },
          "method"_a, "xtol"_a.none(), "ftol"_a.none(), "maxiter"_a.none(), "target"_a.none(),
          "beta"_a, "q"_a, "opencl_device"_a.none());
  module.def("opencl_devices", optimize::opencl_devices, ReleaseGil());
  bind<float>(module, "Search32");
  bind<double>(module, "Search64");
}

}  // namespace zono::bindings
