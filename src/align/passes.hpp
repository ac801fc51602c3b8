#pragma once

// The two passes over whole clouds.

#include "align/tree.hpp"
#include "core/call/check.hpp"

namespace zono::align {

/// The greatest magnitude of a coordinate. The check fails at those that are not finite.
template <class AnyBackend>
double magnitude(const AnyBackend& backend, const Cloud& cloud, Check check);

/// The mean of exp(-d^2 / 2 sigma^2) over the source. The pose leads from cloud to cloud.
template <class AnyBackend>
double score(const AnyBackend& backend, const Cloud& source, const TreeView& target,
             const Pose& pose, double sigma);

}  // namespace zono::align
