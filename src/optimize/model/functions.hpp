#pragma once

// The elementwise functions of models, and their slopes.

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "optimize/model/graph.hpp"

namespace zono::optimize {

constexpr int kMostArguments = 4;

template <Real T>
using Arguments = std::array<T, kMostArguments>;

/// A function of one number at a time.
struct LibraryFunction {
  /// In C.
  std::string_view name;

  float (*of_floats)(const Arguments<float>&);
  double (*of_doubles)(const Arguments<double>&);

  /// The derivative of `call` by one of its operands.
  Value (*slope)(Value call, int place);
};

std::span<const LibraryFunction> library();

Value call(std::string_view name, const std::vector<Value>& operands);

/// Applies the function that NumPy or SciPy knows by this name, if it takes so many operands.
std::optional<Value> apply_function(std::string_view name, const std::vector<Value>& operands);

/// -1, 0 or 1, and NaN for NaN.
Value sign_of(Value a);

}  // namespace zono::optimize
