#pragma once

#include "zono/view.hpp"

namespace zono {

/// Between arrays of one shape. Along an axis where the destination has stride 0 it sums, which
/// takes a gradient back through broadcasting.
template <class AnyBackend, Element T>
void copy_strided(const AnyBackend& backend, const AnyView<const T>& from, const AnyView<T>& to);

}  // namespace zono
