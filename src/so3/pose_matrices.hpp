#pragma once

// Each row of a pose matrix would pass for a quaternion.

#include <string>
#include <string_view>

#include "core/call/any_width.hpp"
#include "core/call/check.hpp"
#include "core/runtime/text.hpp"

namespace zono::so3 {

/// Whether the last axes are 3 by 4 or 4 by 4.
inline bool may_hold_poses(const Shape& shape) {
  return shape.size() >= 2 && shape.back() == 4 && (shape.end()[-2] == 3 || shape.end()[-2] == 4);
}

inline std::string advice_on_poses(std::string_view name) {
  return concatenate("so3 takes quaternions: pass so3.from_matrix(", name,
                     "[..., :3, :3]), or use se3 to compare the translations too");
}

struct MaybePoses {
  Reals entries;
  index_t count;
  index_t rows;

  /// Whether the argument has no other axes.
  bool is_lone;
};

/// Fails the check if the first or the last matrix is a pose.
template <class AnyBackend>
void check_no_poses(const AnyBackend& backend, const MaybePoses& given, Check check);

}  // namespace zono::so3
