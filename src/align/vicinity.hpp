#pragma once

#include "align/tree.hpp"

namespace zono::align {

/// Some rows, picked evenly from the target's that a guess at the pose brings near the source; or
/// from all if there are none. So the rest of a large map costs no time, and coarsens no voxel.
/// Waits twice.
template <class AnyBackend>
Array<Vector3, 1> vicinity(const AnyBackend& backend, const Scan& source, const Pose& guess,
                           const TreeView& target);

}  // namespace zono::align
