#pragma once

#include "core/shape.hpp"
#include "zono/errors.hpp"

namespace zono::voronoi {

/// The error for `Verdict::kNotPositiveDefinite`, of the argument's matrix at `index` in `batch`.
[[noreturn]] inline void throw_indefinite(const char* name, const Shape& batch, index_t index) {
  throw NotPositiveDefiniteError(
      name_element(name, batch, index) +
          " is not positive definite: it is indefinite, or singular to within rounding",
      index);
}

}  // namespace zono::voronoi
