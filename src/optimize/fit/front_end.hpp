#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "core/call/match.hpp"
#include "core/call/shape.hpp"
#include "zono/fitting.hpp"

namespace zono::optimize {

// The last axis of sigma and of a bound broadcasts, and they may have no axes at all.
#define ZONO_CURVES                                                                     \
  "ydata(..., m=0:1073741824), p0(..., n=1:64), xdata?(*k, m), own_xdata?(..., l, m), " \
  "known?(..., c), sigma?(..., s), lower?(..., a), upper?(..., b), constants?(z)"

inline constexpr Signature kCurveFit = ZONO_CURVES
    " -> x(..., n), fun(...), nit(...), nfev(...), status(...), cov(..., n, n), "
    "standard_errors(..., n)";

/// Gives what a fit has found, x and then fun, as a function of ydata that has a gradient.
inline constexpr Signature kFitted =
    ZONO_CURVES ", x(..., n), fun(...), status(...) -> out(..., w)";

#undef ZONO_CURVES

Match match_curves(const Signature& signature, GivenShapes shapes, const FitOptions& options);

/// A `Model` whose constants lie on the device.
template <Real T>
struct ModelView {
  std::string_view program;
  std::optional<AnyView<const T>> constants;
};

template <Real T>
void fit_curves(const Context& context, const ModelView<T>& model, const Curves<T>& curves,
                const Fit<T>& fit, const FitOptions& options);

template <Real T>
void fit_curves_backward(const Context& context, const ModelView<T>& model, const Curves<T>& curves,
                         const FitGradients<T>& gradients, const AnyView<T>& d_ydata,
                         const FitOptions& options);

/// The forward pass of `kFitted`.
template <Real T>
void join_fitted(const Context& context, const AnyView<const T>& x, const AnyView<const T>& fun,
                 const AnyView<T>& out);

/// The parts of that result, or of its gradient.
template <class T>
std::pair<AnyView<T>, AnyView<T>> split_fitted(const AnyView<T>& joined) {
  Shape shape = joined.shape();
  const index_t n = --shape.back();
  return {{joined.data(), shape, joined.strides()},
          {joined.data() + n * joined.strides().back(), without_last(shape, 1),
           without_last(joined.strides(), 1)}};
}

}  // namespace zono::optimize
