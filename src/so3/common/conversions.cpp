#include "so3/conversions.hpp"

#include <cmath>
#include <numbers>

#include "core/math/pose.hpp"
#include "core/parallel/this_backend.hpp"

namespace zono::so3 {

template <class AnyBackend, Real T>
void convert_matrices(const AnyBackend& backend, const T* matrices, Check check,
                      const NewRotations<T>& out) {
  const auto convert = [=] ZONO_ANYWHERE(index_t i) {
    Rotation matrix;
    each<9>([&](int k) { matrix.entries[k] = matrices[9 * i + k]; });
    const bool is_rotation = is_near_rotation(matrix);
    if (!is_rotation) {
      check.fail(i);
    }
    out.write(i, quaternion_of(matrix), is_rotation);
  };
  for_each(backend, "so3.from_matrix", out.count, convert, 32);
}

template <class AnyBackend, Real T>
void convert_angles(const AnyBackend& backend, const Input<T>& angles, const EulerAxes& axes,
                    const NewRotations<T>& out) {
  const auto convert = [=] ZONO_ANYWHERE(index_t i) {
    auto q = Quaternion<double>::identity();
    bool is_finite = true;
    each<3>([&](int k) {
      const double angle = angles.data[3 * i + k];
      if (!std::isfinite(angle)) {
        angles.check.fail(3 * i + k);
        is_finite = false;
      }
      // Whole turns go first, since they are exact only in degrees.
      const double half =
          axes.is_in_degrees ? std::fmod(angle, 720.0) * (std::numbers::pi / 360) : angle / 2;
      const double sine = std::sin(half);
      Quaternion<double> turn{{0, 0, 0, std::cos(half)}};
      each<3>([&](int axis) { turn[axis] = axis == axes.axes[k] ? sine : 0; });
      q = axes.are_intrinsic ? q * turn : turn * q;
    });
    out.write(i, q, is_finite);
  };
  for_each(backend, "so3.from_euler", out.count, convert, 64);
}

template <class AnyBackend, Real T>
void relate(const AnyBackend& backend, const Rotations& p, const Rotations& q,
            const NewRotations<T>& out) {
  const auto relate_one = [=] ZONO_ANYWHERE(index_t i) {
    const Normalised from = p.read(i);
    const Normalised to = q.read(i);
    out.write(i, conjugate(from.unit) * to.unit, !from.is_bad() && !to.is_bad());
  };
  for_each(backend, "so3.relative", out.count, relate_one, 16);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(convert_matrices);
ZONO_FOR_THIS_BACKEND_AND_REALS(convert_angles);
ZONO_FOR_THIS_BACKEND_AND_REALS(relate);

}  // namespace zono::so3
