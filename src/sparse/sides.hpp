#pragma once

#include "core/call/any_width.hpp"
#include "core/call/check.hpp"

namespace zono::sparse {

/// The right-hand sides and solutions of a system: both (n, columns) and contiguous.
struct Sides {
  index_t columns;
  Reals b;
  Check not_finite;
  RealOutput x;
  Check overflow;
};

}  // namespace zono::sparse
