#pragma once

#include <cstdint>
#include <optional>

#include "zono/context.hpp"
#include "zono/model.hpp"
#include "zono/optimize.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

namespace zono::optimize {

/// With r = (model - y) / sigma and c = `f_scale`, a sample adds c^2 rho(r^2 / c^2).
enum class Loss : std::uint8_t {
  kLinear,  ///< rho(z) = z
  kSoftL1,  ///< 2 sqrt(1 + z) - 2
  kHuber,   ///< z up to 1, and then 2 sqrt(z) - 1
  kCauchy,  ///< log(1 + z)

  /// For counts, which have no sigma: a sample adds 2 (model - y + y log(y / model)).
  kPoisson,
};

struct FitOptions {
  Loss loss = Loss::kLinear;
  double f_scale = 1;

  /// Takes sigma as the noise itself, and does not scale the covariance by the residuals.
  bool absolute_sigma = false;

  /// As in `Options`.
  index_t starts = 1;

  /// A fit has converged if a step without damping would move each parameter by at most `xtol`, or
  /// gain at most `ftol`, both relative. By default `xtol` is the type's rounding, and `ftol` is
  /// 1e-12, or 1e-6 in `float`, times min(1, 256 / m).
  std::optional<double> xtol{};
  std::optional<double> ftol{};

  /// By default 1000 n.
  std::optional<index_t> maxiter{};
};

/// All batch axes broadcast, to at most 2^31 - 1 curves of up to 2^30 samples. NaN in a sample's y,
/// predictors or sigma takes it out, and so does an infinite sigma.
template <Real T>
struct Curves {
  /// (..., m)
  AnyView<const T> ydata;

  /// (..., n) with n up to 64.
  AnyView<const T> p0;

  /// The model's predictors are the rows of these three, in this order. (m,) or (k, m), the same
  /// for all curves.
  std::optional<AnyView<const T>> xdata{};

  /// (..., k, m)
  std::optional<AnyView<const T>> own_xdata{};

  /// (..., k): single numbers.
  std::optional<AnyView<const T>> known{};

  /// It broadcasts to (..., m).
  std::optional<AnyView<const T>> sigma{};

  /// As in `Problems`.
  std::optional<AnyView<const double>> lower{};
  std::optional<AnyView<const double>> upper{};
};

template <Real T>
struct Fit : Result<T> {
  /// (..., n, n)
  AnyView<T> cov;

  /// (..., n): the roots of its diagonal.
  AnyView<T> standard_errors;
};

/// Levenberg-Marquardt for each curve. One that goes wrong gets a `Status`, and the others go on.
/// Waits for the GPU once for each stage that some curve needs.
template <Real T>
ZONO_API void curve_fit(const Context& context, const Model& model, const Curves<T>& curves,
                        const Fit<T>& fit, const FitOptions& options = {});

/// What `curve_fit` has found, and the gradients of some scalar by its `x` and `fun`.
template <Real T>
struct FitGradients {
  AnyView<const T> x;
  AnyView<const index_t> status;
  AnyView<const T> d_x;
  AnyView<const T> d_fun;
};

/// Writes that scalar's gradient by `ydata`, from the implicit function theorem. It is 0 for
/// missing samples and for fits without success. A parameter on a bound stays there.
template <Real T>
ZONO_API void curve_fit_backward(const Context& context, const Model& model,
                                 const Curves<T>& curves, const FitGradients<T>& gradients,
                                 const AnyView<T>& d_ydata, const FitOptions& options = {});

}  // namespace zono::optimize
