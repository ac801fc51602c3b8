#include "ops/describe.hpp"
#include "optimize/fit/front_end.hpp"

namespace zono::ops {
namespace {

template <Real T>
struct Request : optimize::FitOptions {
  std::string program;
  MaybeIn<T> xdata;
  MaybeIn<T> own_xdata;
  MaybeIn<T> known;
  MaybeIn<T> sigma;
  MaybeIn<double> lower;
  MaybeIn<double> upper;
  MaybeIn<T> constants;

  optimize::ModelView<T> model() const { return {program, constants}; }

  optimize::Curves<T> curves(const In<T>& ydata, const In<T>& p0) const {
    return {ydata, p0, xdata, own_xdata, known, sigma, lower, upper};
  }
};

template <Real T>
Description<T, Request<T>> with_curves(Description<T, Request<T>> entry) {
  using R = Request<T>;
  return entry.operand("xdata", &R::xdata)
      .operand("own_xdata", &R::own_xdata)
      .operand("known", &R::known)
      .operand("sigma", &R::sigma)
      .operand("lower", &R::lower)
      .operand("upper", &R::upper)
      .operand("constants", &R::constants)
      .option("program", &R::program)
      .option("loss", &R::loss, {"linear", "soft_l1", "huber", "cauchy", "poisson"})
      .option("f_scale", &R::f_scale);
}

template <Real T>
void fit(const Context& context, const In<T>& ydata, const In<T>& p0, const Out<T>& x,
         const Out<T>& fun, const Out<index_t>& nit, const Out<index_t>& nfev,
         const Out<index_t>& status, const Out<T>& cov, const Out<T>& standard_errors,
         const Request<T>& request) {
  optimize::fit_curves<T>(context, request.model(), request.curves(ydata, p0),
                          {{x, fun, nit, nfev, status}, cov, standard_errors}, request);
}

template <Real T>
void fitted(const Context& context, const In<T>& /*ydata*/, const In<T>& /*p0*/, const In<T>& x,
            const In<T>& fun, const In<index_t>& /*status*/, const Out<T>& out) {
  optimize::join_fitted<T>(context, x, fun, out);
}

template <Real T>
void fitted_backward(const Context& context, const In<T>& grad, const In<T>& ydata, const In<T>& p0,
                     const In<T>& x, const In<T>& /*fun*/, const In<index_t>& status,
                     const std::optional<Out<T>>& d_ydata, const Request<T>& request) {
  if (d_ydata) {
    const auto [d_x, d_fun] = optimize::split_fitted(grad);
    optimize::fit_curves_backward<T>(context, request.model(), request.curves(ydata, p0),
                                     {x, status, d_x, d_fun}, *d_ydata, request);
  }
}

}  // namespace

template <Real T>
void describe_fitting(Table<T>& table) {
  using R = Request<T>;
  with_curves(add<R>(table, "curve_fit", optimize::kCurveFit))
      .option("absolute_sigma", &R::absolute_sigma)
      .option("starts", &R::starts)
      .option("xtol", &R::xtol)
      .option("ftol", &R::ftol)
      .option("maxiter", &R::maxiter)
      .shapes([](GivenShapes shapes, const R& request) {
        return optimize::match_curves(optimize::kCurveFit, shapes, request);
      })
      .forward(fit<T>);
  with_curves(add<R>(table, "curve_fit.fitted", optimize::kFitted))
      .shapes([](GivenShapes shapes, const R& request) {
        Match match = optimize::match_curves(optimize::kFitted, shapes, request);
        match.define("w", match.specialise("n") + 1);
        return match;
      })
      .forward(fitted<T>)
      .backward({"ydata"}, fitted_backward<T>);
}

ZONO_DESCRIBE_BOTH(describe_fitting);

}  // namespace zono::ops
