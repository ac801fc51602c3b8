#pragma once

#include <optional>

#include "core/call/match.hpp"
#include "core/call/shape.hpp"
#include "zono/optimize.hpp"

namespace zono::optimize {

// The last axis of a bound broadcasts to n, and a bound may have no axes at all.
inline constexpr Signature kMinimize =
    "x0(..., n=1:4096), data?(..., p=0:2147483647), shared?(s), lower?(..., l), upper?(..., u) -> "
    "x(..., n), fun(...), nit(...), nfev(...), status(...)";
inline constexpr Signature kMinimizeScalar =
    "bracket(..., 2), data?(..., p=0:2147483647), shared?(s), lower?(), upper?() -> "
    "x(...), fun(...), nit(...), nfev(...), status(...)";

void require_limits(const std::optional<double>& xtol, const std::optional<double>& ftol,
                    const std::optional<index_t>& maxiter);

/// It must broadcast to this extent.
void require_last_axis(const char* name, const Shape& shape, index_t extent);

void require_batch(const char* name, const Shape& batch);

/// The method decides which of them holds.
Match match_minimize(GivenShapes shapes, const Options& options);

/// The shapes of a batch of problems, checked.
struct Extents {
  Shape batch;
  index_t problems;
  index_t variables;
  index_t data;
  std::optional<index_t> shared;
  bool is_scalar;

  template <Real T>
  Extents(const Problems<T>& given, const Options& options)
      : batch(match_minimize(
                  shapes_of(given.x0, given.data, given.shared, given.lower, given.upper), options)
                  .batch()),
        problems(product(batch)),
        variables(options.method == Method::kBrent ? 1 : given.x0.extent(-1)),
        data(given.data ? given.data->extent(-1) : 0),
        shared(given.shared ? std::optional(given.shared->extent(0)) : std::nullopt),
        is_scalar(options.method == Method::kBrent) {}

  /// Of x, for points with this batch shape.
  Shape of_points(const Shape& points) const {
    return is_scalar ? points : joined(points, {variables});
  }
};

}  // namespace zono::optimize
