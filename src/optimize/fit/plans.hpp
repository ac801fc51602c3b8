#pragma once

// From a model and a loss to the sums that a fit and its gradient need.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "optimize/compiled/cache.hpp"
#include "optimize/fit/job.hpp"
#include "optimize/model/cpu/code.hpp"
#include "zono/fitting.hpp"

namespace zono::optimize {

/// All that the plans of a call depend on.
struct FitStructure {
  std::string_view program;
  Loss loss;
  index_t parameters;
  index_t samples;
  index_t constants;

  // The predictors of each kind, which the model numbers in this order.
  index_t shared;
  index_t own;
  index_t known;

  /// Of a row of sigma: 0, 1 or the number of samples.
  index_t sigmas;
};

/// Each plan reads the parameters, `f_scale` and the floor of Poisson's means from
/// `Source::kParameters`.
enum class Purpose : std::uint8_t {
  kFastTotals,
  kCarefulTotals,

  /// The lower triangle of half the Hessian of the loss.
  kHessian,

  /// Reads a vector v and a number c after those. Its array result is the derivative by y of
  /// c loss - v . (half the gradient).
  kSensitivity
};

struct FitPlan : Program {
  FitPlan(std::string key, const FitStructure& structure, Plan plan, ParameterRoles roles);

  /// Different for any two plans.
  std::string key;

  index_t parameters;
  index_t samples;
  Plan plan;
  Code code;
  ParameterRoles roles;
};

/// Cached in memory.
std::shared_ptr<const FitPlan> plan_for(const FitStructure& structure, Purpose purpose);

}  // namespace zono::optimize
