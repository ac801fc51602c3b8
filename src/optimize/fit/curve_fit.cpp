// The public `curve_fit`.

#include <algorithm>
#include <array>
#include <cmath>

#include "optimize/fit/arguments.hpp"
#include "optimize/restarts.hpp"
#include "optimize/signatures.hpp"

namespace zono::optimize {
namespace {

template <Real T>
FitJob<T> settings_for(const FitStructure& structure, const FitOptions& options) {
  // The loss grows with the number of samples, but a parameter's standard error is worth 1 / m of
  // it.
  const double ftol =
      (sizeof(T) == 4 ? 1e-6 : 1e-12) * std::min(1.0, 256 / static_cast<double>(structure.samples));
  FitJob<T> job{};
  job.maxiter = options.maxiter.value_or(1000 * structure.parameters);
  job.xtol = options.xtol.value_or(0);
  job.ftol = options.ftol.value_or(ftol);
  job.f_scale = options.f_scale;
  job.n = static_cast<int>(structure.parameters);
  job.scales_covariance = options.absolute_sigma || options.loss == Loss::kPoisson ? 0 : 1;
  return job;
}

/// Each stage after the first is planned, and on a GPU compiled, only if a curve needs it.
template <class AnyBackend, Real T>
void run_stages(const AnyBackend& backend, const FitStructure& structure, FitJob<T> job,
                index_t count, const Fields<T>& fields) {
  auto lists = backend.template allocate<unsigned>(kFitCounters + 2 * count);
  job.counters = lists.data();
  job.careful_curves = job.counters + kFitCounters;
  job.wide_curves = job.careful_curves + count;
  job.x = fields.x;
  job.fun = fields.fun;
  job.nit = fields.nit;
  job.nfev = fields.nfev;
  job.status = fields.status;
  job.cov = fields.cov;
  job.standard_errors = fields.standard_errors;
  Handed handed{};
  const auto run = [&](FitStage stage, const unsigned* curves, index_t listed) {
    if (listed == 0) {
      return;
    }
    const bool is_first = stage == kFastStage;
    const auto plan =
        plan_for(structure, is_first ? Purpose::kFastTotals : Purpose::kCarefulTotals);
    job.stage = stage;
    job.curves = curves;
    job.count = static_cast<unsigned>(listed);
    job.roles = is_first ? plan->roles : job.roles;
    backend.zero(job.counters, (is_first ? kFitCounters : 1) * sizeof(unsigned));
    handed = run_stage(backend, *plan, job);
  };
  run(kFastStage, nullptr, count);
  run(kFlooredStage, job.careful_curves, structure.loss == Loss::kPoisson ? handed.careful : 0);
  run(kCarefulStage, job.careful_curves, handed.careful);
  run(kWideStage, job.wide_curves, handed.wide);
}

}  // namespace

Match match_curves(const Signature& signature, GivenShapes shapes, const FitOptions& options) {
  static constexpr std::array<index_t, 1> kOneNumber = {1};
  constexpr std::array<std::pair<const char*, const char*>, 3> kBroadcast = {
      {{"sigma", "m"}, {"lower", "n"}, {"upper", "n"}}};
  std::vector<GivenShape> given(shapes.begin(), shapes.end());
  for (const auto& [name, extent] : kBroadcast) {
    GivenShape& shape = given[signature.parameter(name)];
    shape = shape && shape->empty() ? GivenShape(kOneNumber) : shape;
  }
  Match match(signature, given);
  for (const auto& [name, extent] : kBroadcast) {
    require_last_axis(name, match.shape(name), match[extent]);
  }
  if (match["m"] == 0) {
    throw_invalid("ydata has no samples");
  }
  require_batch("ydata", match.batch());
  require_limits(options.xtol, options.ftol, options.maxiter);
  require_starts(options.starts,
                 given[signature.parameter("lower")] && given[signature.parameter("upper")]);
  if (!std::isfinite(options.f_scale) || options.f_scale <= 0) {
    throw_invalid("f_scale must be finite and positive, not ", options.f_scale);
  }
  if (options.loss == Loss::kPoisson && given[signature.parameter("sigma")]) {
    throw_invalid("the Poisson loss takes no sigma: the model gives each count's variance");
  }
  return match;
}

template <Real T>
void fit_curves(const Context& context, const ModelView<T>& model, const Curves<T>& curves,
                const Fit<T>& fit, const FitOptions& options) {
  FitArguments<T> arguments(model, curves, options);
  const FitStructure& structure = arguments.structure;
  const index_t n = structure.parameters;
  plan_for(structure, Purpose::kFastTotals);  // An empty batch shows a model's mistakes too.
  run_call(context, {"curve_fit", Needs::kWaits}, [&](auto& call) {
    const auto output = [&](const char* name, const auto& view, const Shape& item) {
      const Shape shape = joined(arguments.batch, item);
      require_shape(name, view.shape(), shape);
      return call.output(name, view, Layout(shape));
    };
    const Fields<T> fields = {output("x", fit.x, {n}),
                              output("fun", fit.fun, {}),
                              output("nit", fit.nit, {}),
                              output("nfev", fit.nfev, {}),
                              output("status", fit.status, {}),
                              output("cov", fit.cov, {n, n}),
                              output("standard_errors", fit.standard_errors, {n})};
    FitJob<T> job = settings_for<T>(structure, options);
    arguments.read(call, job);
    Restarts<T> restarts(call.backend(), options.starts,
                         {job.starts.data, job.starts.stride, job.lower.data, job.upper.data,
                          job.lower.stride, arguments.count, n},
                         fields);
    run_stages(call.backend(), structure, job, arguments.count, fields);
    while (restarts.next(call.backend())) {
      job.starts = {restarts.points(), n};
      run_stages(call.backend(), structure, job, arguments.count, restarts.fields());
    }
  });
}

template <Real T>
void curve_fit(const Context& context, const Model& model, const Curves<T>& curves,
               const Fit<T>& fit, const FitOptions& options) {
  fit_curves(context, UploadedModel<T>(context, model).view, curves, fit, options);
}

template decltype(fit_curves<float>) fit_curves<float>;
template decltype(fit_curves<double>) fit_curves<double>;
template decltype(curve_fit<float>) curve_fit<float>;
template decltype(curve_fit<double>) curve_fit<double>;

}  // namespace zono::optimize
