#include "so3/pose_matrices.hpp"

#include <cmath>

#include "core/math/matrix.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::so3 {
namespace {

constexpr double kTolerance = 1e-3;

/// One of three rows has those of the identity below them.
using Matrix4 = Matrix<double, 4>;

/// Near a rotation R, the upper left block M has M - R = (M M^T M - M) / 2 to first order. That
/// also vanishes for singular and mirroring blocks, which the determinant rules out.
ZONO_INLINE bool has_rotation(const Matrix4& m) {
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

ZONO_INLINE bool is_pose(const Matrix4& m) {
  bool acts_on_columns = true;
  bool acts_on_rows = true;
  each<4>([&](int i) {
    const double of_identity = i == 3 ? 1 : 0;
    acts_on_columns &= std::abs(m(3, i) - of_identity) <= kTolerance;
    acts_on_rows &= std::abs(m(i, 3) - of_identity) <= kTolerance;
  });
  return (acts_on_columns || acts_on_rows) && has_rotation(m);
}

}  // namespace

template <class AnyBackend>
void check_no_poses(const AnyBackend& backend, const MaybePoses& given, Check check) {
  const auto look = [=] ZONO_ANYWHERE(index_t end) {
    const index_t first = end == 0 ? 0 : given.count - 4 * given.rows;
    Matrix4 matrix = Matrix4::identity();
    bool is_identity = true;
    each<4, 4>([&](int i, int j) {
      matrix(i, j) = i < given.rows ? given.entries[first + 4 * i + j] : matrix(i, j);
      is_identity &= matrix(i, j) == (i == j ? 1 : 0);
    });
    // People write the identity and the half turns about the axes so.
    if (is_pose(matrix) && !(given.is_lone && is_identity)) {
      check.fail(0);
    }
  };
  for_each(backend, "so3.poses", given.count > 0 ? 2 : 0, look);
}

ZONO_FOR_THIS_BACKEND(check_no_poses);

}  // namespace zono::so3
