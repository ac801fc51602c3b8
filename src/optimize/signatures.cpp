#include "optimize/signatures.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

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

}  // namespace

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
    const Shape bound = match.shape(name);
    if (!bound.empty() && bound.back() != 1 && bound.back() != match["n"]) {
      throw_invalid(name, " must broadcast to (..., ", match["n"], "), but has shape ",
                    format_shape(bound));
    }
  }
  if (const index_t problems = product(match.batch()); problems > kMaxProblems) {
    throw_invalid("x0 and its companions make ", problems, " problems, but the limit is ",
                  kMaxProblems);
  }
  require_valid(options);
  return match;
}

}  // namespace zono::optimize
