#include "optimize/task.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

namespace zono::optimize {
namespace {

template <Real T>
T rounded_down(double value) {
  constexpr T kMost = std::numeric_limits<T>::max();
  const auto nearest = static_cast<T>(std::clamp<double>(value, -kMost, kMost));
  return nearest > value ? std::nextafter(nearest, -std::numeric_limits<T>::infinity()) : nearest;
}

/// 0 if all problems share one row.
template <class View>
int stride_of(const std::optional<View>& view, index_t width) {
  return view && view->rank() > 0 && product(without_last(view->shape(), 1)) != 1
             ? static_cast<int>(width)
             : 0;
}

}  // namespace

template <Real T>
Task<T>::Task(const Problems<T>& problems, const Options& options) : extents(problems, options) {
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
  return {
      .starts = size(settings.start_stride, extents.is_scalar ? 2 : extents.variables),
      .data = size(settings.data_stride, extents.data),
      .shared = shared_and_constants ? shared_and_constants->size() : extents.shared.value_or(0),
      .bounds = settings.is_bounded * size(settings.bounds_stride, extents.variables)};
}

template <Real T>
void Task<T>::restart(const Restarts<T>& restarts) {
  const Fields<T>& fields = restarts.fields();
  job.starts = restarts.points();
  job.settings.start_stride = job.settings.n;
  job.settings.is_resumed = 0;
  job.x = fields.x;
  job.fun = fields.fun;
  job.nit = fields.nit;
  job.nfev = fields.nfev;
  job.status = fields.status;
}

template struct Task<float>;
template struct Task<double>;

}  // namespace zono::optimize
