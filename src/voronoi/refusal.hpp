#pragma once

#include "core/call/shape.hpp"
#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono::voronoi {

/// The error for a matrix that fails `is_nearly_symmetric`.
[[noreturn]] inline void throw_asymmetric(const char* name, const Shape& batch, index_t index) {
  throw_invalid(name_element(name, batch, index),
                " is not symmetric: some |a_ij - a_ji| exceeds 0.05 sqrt(a_ii a_jj). Fill both "
                "triangles, or pass (A + A^T) / 2 if its symmetric part is meant");
}

/// The error for `Verdict::kNotPositiveDefinite`, of the argument's matrix at `index` in `batch`.
[[noreturn]] inline void throw_indefinite(const char* name, const Shape& batch, index_t index) {
  throw NotPositiveDefiniteError(
      name_element(name, batch, index) +
          " is not positive definite: it is indefinite, or singular to within rounding",
      index);
}

}  // namespace zono::voronoi
