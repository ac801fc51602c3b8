#pragma once

// Between a scene's poses and the caller's.

#include "align/search.hpp"

namespace zono::align {

/// How the scans, in the target's scale, were centred and scaled.
struct Framing {
  Vector3 source_centre;
  Vector3 target_centre;
  double unit;

  /// A pose between the scans as one of the scene.
  Pose framed(const Pose& pose) const {
    return {pose.rotation, 1 / unit * (pose * source_centre - target_centre)};
  }
};

/// The rigid pose that is nearest to a (4, 4) matrix, and takes `pivot` where that does. Both are
/// in the scale. Throws `std::invalid_argument` unless the matrix is rigid to within 1e-3.
Pose read_guess(const std::array<double, 16>& matrix, const Vector3& pivot, double scale);

/// The pose between the scans, as it is once the caller's precision has rounded it.
template <Real T>
Pose rounded_pose(Pose pose, const Framing& framing, double scale);

template <Real T>
std::array<T, 16> matrix_of(const Pose& pose, double scale);

/// See `Alignment`. `centroid` is the source's, in the scale. It is finite in `T`.
template <Real T>
std::array<double, 36> information_of(const Polished& polished, const Framing& framing,
                                      const Vector3& centroid, double scale);

}  // namespace zono::align
