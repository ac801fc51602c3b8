#pragma once

#include <vector>

#include "optimize/model/graph.hpp"

namespace zono::optimize {

/// The product of a single number and an array. The number stays out of loops.
struct Tangent {
  Value factor;
  Value array;

  bool is_zero() const { return factor.is(0); }

  /// The product, with 0 wherever that is not finite.
  Value finite() const;
};

/// Differentiates forwards. A `variable` that is an array must be used elementwise. If
/// `is_guarded`, 0 times anything is 0; else such a derivative may be NaN.
std::vector<Tangent> differentiate(const std::vector<Value>& results, Value variable,
                                   bool is_guarded);

}  // namespace zono::optimize
