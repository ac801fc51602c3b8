// The public `curve_fit_backward`.

#include "optimize/fit/arguments.hpp"
#include "optimize/fit/gradient.hpp"

namespace zono::optimize {

template <Real T>
void fit_curves_backward(const Context& context, const ModelView<T>& model, const Curves<T>& curves,
                         const FitGradients<T>& gradients, const AnyView<T>& d_ydata,
                         const FitOptions& options) {
  FitArguments<T> arguments(model, curves, options);
  const FitStructure& structure = arguments.structure;
  const index_t n = structure.parameters;
  const index_t count = arguments.count;
  require_shape("d_ydata", d_ydata.shape(), curves.ydata.shape());
  run_call(context, {"curve_fit", Needs::kWaits, Direction::kBackward}, [&](auto& call) {
    const auto& backend = call.backend();
    const auto input = [&](const char* name, const auto& view, const Shape& item) {
      const Shape shape = joined(arguments.batch, item);
      if (broadcast(shape, view.shape()) != shape) {
        require_shape(name, view.shape(), shape);
      }
      return call.input(name, view, Layout(shape)).data;
    };
    FitJob<T> job{};
    arguments.read(call, job);
    auto inputs = backend.template allocate<double>(count * (2 * n + 3));
    auto hessians = backend.template allocate<double>(count * (n * (n + 1) / 2));
    const Adjoint<T> adjoint = {input("x", gradients.x, {n}),
                                input("status", gradients.status, {}),
                                input("d_x", gradients.d_x, {n}),
                                input("d_fun", gradients.d_fun, {}),
                                job.lower,
                                job.upper,
                                options.f_scale,
                                count,
                                static_cast<int>(n),
                                inputs.data()};
    const EvaluationJob<T> evaluation = {
        job.samples,
        {inputs.data(), adjoint.width()},
        hessians.data(),
        call.output("d_ydata", d_ydata, Layout(joined(arguments.batch, {structure.samples}))),
        count};
    if (count > 0) {
      begin_adjoint(backend, adjoint);
      evaluate(backend, *plan_for(structure, Purpose::kHessian), evaluation);
      solve_adjoint(backend, adjoint, hessians.data());
      evaluate(backend, *plan_for(structure, Purpose::kSensitivity), evaluation);
    }
  });
}

template <Real T>
void curve_fit_backward(const Context& context, const Model& model, const Curves<T>& curves,
                        const FitGradients<T>& gradients, const AnyView<T>& d_ydata,
                        const FitOptions& options) {
  fit_curves_backward(context, UploadedModel<T>(context, model).view, curves, gradients, d_ydata,
                      options);
}

template <Real T>
void join_fitted(const Context& context, const AnyView<const T>& x, const AnyView<const T>& fun,
                 const AnyView<T>& out) {
  run_call(context, {"curve_fit", Needs::kWaits}, [&](auto& call) {
    const auto copy = [&](const char* name, const AnyView<const T>& from, const AnyView<T>& to) {
      const AnyView<const T> rows(call.input(name, from, Layout(to.shape())).data, to.shape());
      copy_strided(call.backend(), rows, to);
    };
    const auto [to_x, to_fun] = split_fitted(out);
    copy("x", x, to_x);
    copy("fun", fun, to_fun);
  });
}

template decltype(fit_curves_backward<float>) fit_curves_backward<float>;
template decltype(fit_curves_backward<double>) fit_curves_backward<double>;
template decltype(curve_fit_backward<float>) curve_fit_backward<float>;
template decltype(curve_fit_backward<double>) curve_fit_backward<double>;
template decltype(join_fitted<float>) join_fitted<float>;
template decltype(join_fitted<double>) join_fitted<double>;

}  // namespace zono::optimize
