#pragma once

#include <string>
#include <string_view>

#include "zono/context.hpp"
#include "zono/view.hpp"

namespace zono::so3 {

/// Whether the last axes are 3 by 4 or 4 by 4.
bool may_hold_poses(const Shape& shape);

std::string advice_on_poses(std::string_view name);

/// Throws if an argument holds pose matrices, each of whose rows would pass for a quaternion.
/// Waits for the device, for two matrices, only if it `may_hold_poses`.
template <Real T>
void refuse_pose_matrices(const Context& context, const char* name, const AnyView<const T>& view);

}  // namespace zono::so3
