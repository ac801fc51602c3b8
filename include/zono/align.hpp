#pragma once

#include <optional>

#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

namespace zono::align {

struct Options {
  /// How near a point must come to count in the score, in the clouds' units. By default it is a
  /// twentieth of the larger cloud's size. It does not affect the pose.
  std::optional<double> sigma{};
};

/// Finds the rotation and translation that lay `source` onto `target`, with no starting guess.
/// The clouds are (n, 3), with from 3 to 2^31 - 1 points each, and sample surfaces that overlap.
///
/// Writes the pose to `transform`, (4, 4), which acts on columns (x, y, z, 1). Returns the mean
/// over the moved source of exp(-d^2 / 2 sigma^2), where d is the distance to the nearest target
/// point. One device gives the same bits on every run.
/// Throws `std::invalid_argument` if a shape is wrong, a point is not finite or sigma not positive.
template <Real T>
ZONO_API double rigid(const Context& context, const AnyView<const T>& source,
                      const AnyView<const T>& target, const AnyView<T>& transform,
                      const Options& options = {});

}  // namespace zono::align
