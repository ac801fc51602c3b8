#pragma once

#include "core/call/any_width.hpp"

namespace zono::image {

struct Extremes {
  double least = 0;
  double greatest = 0;
};

/// Values that are not finite count as 0. Waits once.
template <class AnyBackend>
Extremes find_extremes(const AnyBackend& backend, Reals values, index_t count);

}  // namespace zono::image
