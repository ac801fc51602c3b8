#include "optimize/signatures.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "optimize/restarts.hpp"

namespace zono::optimize {
namespace {

constexpr index_t kMaxProblems = std::numeric_limits<std::int32_t>::max();
constexpr std::array kBounds = {"lower", "upper"};

void require_tolerance(const char* name, const std::optional<double>& tolerance) {
  if (tolerance && (!std::isfinite(*tolerance) || *tolerance < 0)) {
    throw_invalid(name, " must be finite and not negative, not ", *tolerance);
  }
}

void require_valid(const Options& options) {
  require_limits(options.xtol, options.ftol, options.maxiter);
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

}  // namespace

void require_limits(const std::optional<double>& xtol, const std::optional<double>& ftol,
                    const std::optional<index_t>& maxiter) {
  require_tolerance("xtol", xtol);
  require_tolerance("ftol", ftol);
  if (maxiter.value_or(0) < 0) {
    throw_invalid("maxiter must not be negative, not ", *maxiter);
  }
}

void require_last_axis(const char* name, const Shape& shape, index_t extent) {
  if (!shape.empty() && shape.back() != 1 && shape.back() != extent) {
    throw_invalid(name, " must broadcast to (..., ", extent, "), but has shape ",
                  format_shape(shape));
  }
}

void require_batch(const char* name, const Shape& batch) {
  if (const index_t problems = product(batch); problems > kMaxProblems) {
    throw_invalid(name, " and its companions make ", problems, " problems, but the limit is ",
                  kMaxProblems);
  }
}

Match match_minimize(GivenShapes shapes, const Options& options) {
  static constexpr std::array<index_t, 1> kOneNumber = {1};
  const bool is_scalar = options.method == Method::kBrent;
  std::array<GivenShape, kMinimize.operands()> given;
  std::ranges::copy(shapes, given.begin());
  for (const char* name : kBounds) {
    GivenShape& bound = given[kMinimize.parameter(name)];
    if (bound && is_scalar) {
      throw_invalid("Brent's method takes a bracket, and not ", name);
    }
    if (bound && bound->empty()) {
      bound = kOneNumber;
    }
  }
  const Match match(is_scalar ? kMinimizeScalar : kMinimize, given);
  for (const char* name : kBounds) {
    require_last_axis(name, match.shape(name), is_scalar ? 1 : match["n"]);
  }
  require_batch("x0", match.batch());
  require_starts(options.starts,
                 given[kMinimize.parameter("lower")] && given[kMinimize.parameter("upper")]);
  require_valid(options);
  return match;
}

}  // namespace zono::optimize
