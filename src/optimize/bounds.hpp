#pragma once

#include <optional>

#include "core/call/call.hpp"

namespace zono::optimize {

/// Either may be null.
struct GivenBounds {
  Input<double> lower;
  Input<double> upper;

  /// Fails where `lower` exceeds `upper`.
  Check ordered;

  index_t count;
};

/// Writes the lower bounds and then the upper ones, rounded inwards.
template <class AnyBackend, Real T>
void round_bounds(const AnyBackend& backend, const GivenBounds& given, T* bounds);

/// Checks the bounds, and gives the lower and then the upper ones in this layout. Waits once.
template <Real T, class AnyBackend>
Array<T, 1> read_bounds(Call<AnyBackend>& call, const std::optional<AnyView<const double>>& lower,
                        const std::optional<AnyView<const double>>& upper, const Layout& layout) {
  const auto read = [&](const char* name, const auto& view, const char* rule) {
    return view ? call.input(name, *view, layout, rule) : Input<double>();
  };
  const auto raise_reversed = [=](index_t index) {
    throw_invalid("lower[", format_indices(layout.argument_index(index, lower->rank())),
                  "] is greater than upper[",
                  format_indices(layout.argument_index(index, upper->rank())), "]");
  };
  const GivenBounds given = {read("lower", lower, "must be a number or minus infinity"),
                             read("upper", upper, "must be a number or infinity"),
                             call.check(raise_reversed), product(layout.shape)};
  auto bounds = call.backend().template allocate<T>(2 * given.count);
  round_bounds(call.backend(), given, bounds.data());
  call.raise_failure();
  return bounds;
}

}  // namespace zono::optimize
