#pragma once

// The steps that make quaternions. Bad rows become NaN.

#include "core/call/call.hpp"
#include "so3/rotations.hpp"

namespace zono::so3 {

template <Real T>
struct NewRotations {
  T* rows;
  index_t count;
  bool is_scalar_first;

  ZONO_INLINE void write(index_t row, const Quaternion<double>& q, bool is_good) const {
    Rotations form{};
    form.is_scalar_first = is_scalar_first;
    form.write_like(rows, row, scaled(q, is_good ? 1 : kNan<double>));
  }
};

/// The check fails with the number of a matrix that is no rotation.
template <class AnyBackend, Real T>
void convert_matrices(const AnyBackend& backend, const T* matrices, Check check,
                      const NewRotations<T>& out);

struct EulerAxes {
  std::array<int, 3> axes;

  /// Whether they turn with the body.
  bool are_intrinsic;

  bool is_in_degrees;
};

template <class AnyBackend, Real T>
void convert_angles(const AnyBackend& backend, const Input<T>& angles, const EulerAxes& axes,
                    const NewRotations<T>& out);

template <class AnyBackend, Real T>
void relate(const AnyBackend& backend, const Rotations& p, const Rotations& q,
            const NewRotations<T>& out);

}  // namespace zono::so3
