#include "so3/pose_matrices.hpp"

#include <array>
#include <cmath>

#include "core/call/call.hpp"
#include "core/math/matrix.hpp"

namespace zono::so3 {
namespace {

constexpr double kTolerance = 1e-3;

/// One of three rows has those of the identity below them.
using Matrix4 = Matrix<double, 4>;

/// Near a rotation R, the upper left block M has M - R = (M M^T M - M) / 2 to first order. That
/// also vanishes for singular and mirroring blocks, which the determinant rules out.
bool has_rotation(const Matrix4& m) {
  double determinant = 0;
  each<3>([&](int i) {
    const int j = (i + 1) % 3;
    const int k = (i + 2) % 3;
    determinant += m(0, i) * (m(1, j) * m(2, k) - m(1, k) * m(2, j));
  });
  bool is_near = determinant > 0.5;
  each<3, 3>([&](int i, int j) {
    double cubed = 0;
    each<3, 3>([&](int k, int l) { cubed += m(i, k) * m(l, k) * m(l, j); });
    is_near &= std::abs(cubed - m(i, j)) / 2 <= kTolerance;
  });
  return is_near;
}

bool is_pose(const Matrix4& m) {
  bool acts_on_columns = true;
  bool acts_on_rows = true;
  each<4>([&](int i) {
    const double of_identity = i == 3 ? 1 : 0;
    acts_on_columns &= std::abs(m(3, i) - of_identity) <= kTolerance;
    acts_on_rows &= std::abs(m(i, 3) - of_identity) <= kTolerance;
  });
  return (acts_on_columns || acts_on_rows) && has_rotation(m);
}

template <Real T>
std::array<Matrix4, 2> first_and_last(const Context& context, const char* name,
                                      const AnyView<const T>& view) {
  const int batch_axes = view.rank() - 2;
  index_t to_last = 0;
  for (int axis = 0; axis < batch_axes; ++axis) {
    to_last += (view.extent(axis) - 1) * view.strides()[axis];
  }
  const index_t rows = view.extent(-2);
  const AnyView<const T> ends(view.data(), {2, rows, 4},
                              {to_last, view.strides()[batch_axes], view.strides().back()});
  std::array matrices = {Matrix4::identity(), Matrix4::identity()};
  run_call(context, [&](auto& call) {
    const T* contiguous = call.input(name, ends, Layout(ends.shape())).data;
    const Array<T, 1> entries = to_host(call.backend(), contiguous, 2 * rows * 4);
    for (index_t k = 0; k < entries.size(); ++k) {
      matrices[k / 4 / rows].entries[k % (4 * rows)] = entries.data()[k];
    }
  });
  return matrices;
}

}  // namespace

bool may_hold_poses(const Shape& shape) {
  return shape.size() >= 2 && shape.back() == 4 && (shape.end()[-2] == 3 || shape.end()[-2] == 4);
}

std::string advice_on_poses(std::string_view name) {
  return concatenate(
      "so3 takes quaternions and compares no translations, as a distance in se3 "
      "would: pass SciPy's Rotation.from_matrix(",
      name, "[..., :3, :3])");
}

template <Real T>
void refuse_pose_matrices(const Context& context, const char* name, const AnyView<const T>& view) {
  if (!may_hold_poses(view.shape()) || product(view.shape()) == 0) {
    return;
  }
  const auto [first, last] = first_and_last(context, name, view);
  // People write the identity and the half turns about the axes so.
  const bool is_lone_identity = view.rank() == 2 && first.entries == Matrix4::identity().entries;
  if (!is_lone_identity && (is_pose(first) || is_pose(last))) {
    throw_invalid(name, " of shape ", format_shape(view.shape()), " holds pose matrices, but ",
                  advice_on_poses(name));
  }
}

template decltype(refuse_pose_matrices<float>) refuse_pose_matrices<float>;
template decltype(refuse_pose_matrices<double>) refuse_pose_matrices<double>;

}  // namespace zono::so3
