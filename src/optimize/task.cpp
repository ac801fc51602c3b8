#include "optimize/task.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

namespace zono::optimize {
namespace {

constexpr index_t kMaxVariables = 4096;
constexpr index_t kMaxCount = std::numeric_limits<std::int32_t>::max();

Shape batch_of(const Shape& shape) { return shape.empty() ? shape : without_last(shape, 1); }

void broadcast_into(Shape& batch, const char* name, const Shape& shape) {
  const std::optional<Shape> both = broadcast(batch, batch_of(shape));
  if (!both) {
    throw_invalid(name, " has shape ", format_shape(shape),
                  ", whose leading axes do not broadcast with ", format_shape(batch));
  }
  batch = *both;
}

void include_bound(Extents& extents, const char* name,
                   const std::optional<AnyView<const double>>& bound) {
  if (!bound) {
    return;
  }
  if (extents.is_scalar) {
    throw_invalid("Brent's method takes a bracket, and not ", name);
  }
  if (bound->rank() > 0 && bound->extent(-1) != 1 && bound->extent(-1) != extents.variables) {
    throw_invalid(name, " must broadcast to (..., ", extents.variables, "), but has shape ",
                  format_shape(bound->shape()));
  }
  broadcast_into(extents.batch, name, bound->shape());
}

template <Real T>
Extents extents_of(const Problems<T>& problems, bool is_scalar) {
  const Shape& x0 = problems.x0.shape();
  if (is_scalar && (x0.empty() || x0.back() != 2)) {
    throw_invalid("bracket must have shape (..., 2), not ", format_shape(x0));
  }
  if (x0.empty() || x0.back() < 1 || x0.back() > kMaxVariables) {
    throw_invalid("x0 must have shape (..., n) with n from 1 to ", kMaxVariables, ", not ",
                  format_shape(x0));
  }
  Extents extents;
  extents.batch = batch_of(x0);
  extents.variables = is_scalar ? 1 : x0.back();
  extents.is_scalar = is_scalar;
  if (const auto& data = problems.data) {
    if (data->rank() == 0 || data->extent(-1) > kMaxCount) {
      throw_invalid("data must have shape (..., p) with p up to ", kMaxCount, ", not ",
                    format_shape(data->shape()));
    }
    extents.data = data->extent(-1);
    broadcast_into(extents.batch, "data", data->shape());
  }
  if (const auto& shared = problems.shared) {
    if (shared->rank() != 1) {
      throw_invalid("shared must have one axis, not the shape ", format_shape(shared->shape()));
    }
    extents.shared = shared->extent(0);
  }
  include_bound(extents, "lower", problems.lower);
  include_bound(extents, "upper", problems.upper);
  extents.problems = product(extents.batch);
  if (extents.problems > kMaxCount) {
    throw_invalid("x0 and its companions make ", extents.problems, " problems, but the limit is ",
                  kMaxCount);
  }
  return extents;
}

void require_tolerance(const char* name, const std::optional<double>& tolerance) {
  if (tolerance && (!std::isfinite(*tolerance) || *tolerance < 0)) {
    throw_invalid(name, " must be finite and not negative, not ", *tolerance);
  }
}

void require_valid(const Options& options) {
  require_tolerance("xtol", options.xtol);
  require_tolerance("ftol", options.ftol);
  if (options.maxiter.value_or(0) < 0) {
    throw_invalid("maxiter must not be negative, not ", *options.maxiter);
  }
  if (std::isnan(options.target.value_or(0))) {
    throw_invalid("target must not be nan");
  }
  if (!std::isfinite(options.beta) || options.beta <= 0) {
    throw_invalid("beta must be finite and positive, not ", options.beta);
  }
  if (std::isnan(options.q) || options.q <= 0 || options.q > 1) {
    throw_invalid("q must be more than 0 and at most 1, not ", options.q);
  }
}

template <Real T>
T rounded_down(double value) {
  constexpr T kMost = std::numeric_limits<T>::max();
  const auto nearest = static_cast<T>(std::clamp<double>(value, -kMost, kMost));
  return nearest > value ? std::nextafter(nearest, -std::numeric_limits<T>::infinity()) : nearest;
}

/// 0 if all problems share one row.
template <class View>
int stride_of(const std::optional<View>& view, index_t width) {
  return view && product(batch_of(view->shape())) != 1 ? static_cast<int>(width) : 0;
}

}  // namespace

template <Real T>
Task<T>::Task(const Problems<T>& problems, const Options& options)
    : extents(extents_of(problems, options.method == Method::kBrent)) {
  require_valid(options);
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  const index_t n = extents.variables;
  Settings<T>& settings = job.settings;
  settings.pause_at = std::numeric_limits<index_t>::max();
  settings.maxiter = options.maxiter.value_or(1000 * n);
  settings.xtol = rounded_down<T>(options.xtol.value_or(kIsFloat ? 1e-5 : 1e-8));
  settings.ftol = rounded_down<T>(options.ftol.value_or(kIsFloat ? 1e-6 : 1e-12));
  settings.target = rounded_down<T>(options.target.value_or(-INFINITY));
  settings.beta = rounded_down<T>(options.beta);
  settings.gain_decay = static_cast<T>(std::pow(options.q, 2 / static_cast<double>(n)));
  settings.epsilon = std::numeric_limits<T>::epsilon();
  settings.least_noise = static_cast<T>(kIsFloat ? 1e-30 : 1e-280);
  settings.far = static_cast<T>(kIsFloat ? 1e30 : 1e150);
  settings.n = static_cast<int>(n);
  settings.method = static_cast<int>(options.method);
  settings.is_bounded = problems.lower || problems.upper ? 1 : 0;
  settings.start_stride = stride_of(std::optional(problems.x0), problems.x0.extent(-1));
  settings.bounds_stride = std::max(stride_of(problems.lower, n), stride_of(problems.upper, n));
  settings.data_stride = stride_of(problems.data, extents.data);
  settings.problems = static_cast<unsigned>(extents.problems);
}

template <Real T>
InputSizes Task<T>::input_sizes() const {
  const Settings<T>& settings = job.settings;
  const auto size = [&](int stride, index_t width) {
    return stride == 0 ? width : width * extents.problems;
  };
  return {.starts = size(settings.start_stride, extents.is_scalar ? 2 : extents.variables),
          .data = size(settings.data_stride, extents.data),
          .shared = extents.shared.value_or(0),
          .bounds = settings.is_bounded * size(settings.bounds_stride, extents.variables)};
}

template struct Task<float>;
template struct Task<double>;

}  // namespace zono::optimize
