#pragma once

#include "se3/poses.hpp"
#include "se3/signatures.hpp"
#include "so3/front_end.hpp"

namespace zono::se3 {

/// Throws unless the shape is that of poses.
bool holds_matrices(const char* name, const Shape& shape);

/// Without the axes of a pose.
inline Shape batch_of(const char* name, const Shape& shape) {
  return without_last(shape, holds_matrices(name, shape) ? 2 : 1);
}

/// For the argument's two operands in a signature.
inline std::array<GivenShape, 2> forms_of(const char* name, const Shape& shape) {
  return holds_matrices(name, shape) ? std::array{GivenShape(), given_shape(shape)}
                                     : std::array{given_shape(shape), GivenShape()};
}

void require_weight(const Options& options);

template <class AnyBackend, Real T>
Poses read_poses(Call<AnyBackend>& call, const char* name, const AnyView<const T>& view,
                 const Shape& batch, bool scalar_first) {
  if (!holds_matrices(name, view.shape())) {
    const Input<T> rows = call.input(
        name, view, Layout(joined(batch, {7})),
        "a pose must be finite in the call's precision, and its quaternion not all zero");
    return {rows.data, rows.check, false, scalar_first};
  }
  const T* const matrices = call.input(name, view, Layout(joined(batch, {4, 4}))).data;
  const Check is_rigid = call.check([name, all = Layout(batch), rank = view.rank() - 2](index_t i) {
    const std::string place =
        rank == 0 ? "" : concatenate("[", format_indices(all.argument_index(i, rank)), "]");
    throw_invalid(
        name, place,
        " is no pose: its last row must be (0, 0, 0, 1) and its place finite. Of its rotation M, ",
        so3::kRotationMatrixRule);
  });
  return {matrices, is_rigid, true, false};
}

}  // namespace zono::se3
