#pragma once

#include "zono/context.hpp"
#include "zono/view.hpp"

namespace zono::so3 {

/// Throws if an argument holds pose matrices, each of whose rows would pass for a quaternion.
/// Waits for the device, for two matrices, only if the last axes are 3 by 4 or 4 by 4.
template <Real T>
void refuse_pose_matrices(const Context& context, const char* name, const AnyView<const T>& view);

}  // namespace zono::so3
