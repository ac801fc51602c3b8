#pragma once

#include <vector>

#include "core/call/call.hpp"
#include "so3/pose_matrices.hpp"
#include "so3/rotations.hpp"
#include "so3/signatures.hpp"
#include "zono/so3.hpp"

namespace zono::so3 {

inline Rotations in_convention(Reals data, Check check, const Convention& convention) {
  return {data, check, convention.scalar_first, convention.symmetry_side == Side::kLeft};
}

/// As `Call::input`, for rows of four that must not be those of pose matrices.
template <class AnyBackend, Real T>
Input<T> read_rows(Call<AnyBackend>& call, const char* name, const AnyView<const T>& view,
                   const Shape& batch, const char* rule = "must be finite") {
  Layout rows(joined(batch, {4}));
  if (!may_hold_poses(view.shape())) {
    return call.input(name, view, std::move(rows), rule);
  }
  const Check no_poses = call.check([name, shape = view.shape()](index_t /*index*/) {
    throw_invalid(name, " of shape ", format_shape(shape), " holds pose matrices, but ",
                  advice_on_poses(name));
  });
  const Input<T> input = call.input(name, view, rows, rule);
  check_no_poses(call.backend(),
                 {input.data, product(rows.shape), view.extent(-2), view.rank() == 2}, no_poses);
  return input;
}

constexpr const char* kRotationMatrixRule =
    "M^T M must lie within 1e-3 of the identity, and the determinant be positive";

constexpr const char* kRotationRule = "a quaternion must be finite and not all zero";

template <class AnyBackend, Real T>
Rotations read_rotations(Call<AnyBackend>& call, const char* name, const AnyView<const T>& view,
                         const Shape& batch, const Convention& convention) {
  const Input<T> input = read_rows(call, name, view, batch, kRotationRule);
  return in_convention(input.data, input.check, convention);
}

/// The members as they act on rows that have entered.
template <Real T>
std::vector<Quaternion<T>> members_of(const Symmetry& symmetry, const Convention& convention) {
  std::vector<Quaternion<T>> members;
  for (const Symmetry::Member& member : symmetry.members()) {
    const Quaternion<T> turn = rounded<T, double>({member});
    members.push_back(convention.symmetry_side == Side::kLeft ? conjugate(turn) : turn);
  }
  return members;
}

/// Owns a `Group`.
template <Real T>
class DeviceGroup {
 public:
  DeviceGroup() = default;

  template <class AnyBackend>
  DeviceGroup(const AnyBackend& backend, const std::vector<Quaternion<T>>& members) {
    if (members.size() > 1) {
      members_ = to_device(backend, members);
    }
  }

  Group<T> view() const {
    return {members_.data(), std::max(static_cast<int>(members_.size()), 1)};
  }

 private:
  Array<Quaternion<T>, 1> members_;
};

/// Owns `Symmetries`.
template <Real T>
class DeviceSymmetries {
 public:
  template <class AnyBackend>
  DeviceSymmetries(const AnyBackend& backend, const Convention& convention)
      : right_(backend, members_of<T>(convention.symmetry, convention)),
        left_(backend, members_of<T>(convention.other_symmetry, convention)) {}

  Symmetries<T> view() const { return {right_.view(), left_.view()}; }

 private:
  DeviceGroup<T> right_;
  DeviceGroup<T> left_;
};

}  // namespace zono::so3
