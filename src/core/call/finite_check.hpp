#pragma once

#include "core/call/check.hpp"

namespace zono {

/// Fails the input's check at each element that is not finite.
template <class AnyBackend, Real T>
void check_finite(const AnyBackend& backend, const Input<T>& input, index_t count);

}  // namespace zono
