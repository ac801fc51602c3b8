#include "align/callers_units.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/runtime/text.hpp"

namespace zono::align {
namespace {

template <Real T, std::size_t kCount>
void round_to(std::array<double, kCount>& numbers) {
  for (double& number : numbers) {
    // GCC 12 drops a conversion to float and back when it vectorises it.
    const volatile auto narrow = static_cast<T>(number);
    number = narrow;
  }
}

bool is_finite(const Vector3& vector) {
  return std::ranges::all_of(vector.entries, [](double entry) { return std::isfinite(entry); });
}

}  // namespace

Pose read_guess(const std::array<double, 16>& matrix, const Vector3& pivot, double scale) {
  const auto entry = [&](int i, int j) { return matrix[4 * i + j]; };
  Pose given;
  each<3, 3>([&](int i, int j) { given.rotation(i, j) = entry(i, j); });
  each<3>([&](int i) { given.translation[i] = entry(i, 3); });
  if (!is_near_rotation(given.rotation) || !is_finite(given.translation) ||
      !has_last_row_of_pose(entry)) {
    throw_invalid(
        "initial must be rigid to within 1e-3: a rotation, a finite shift in the last "
        "column, and (0, 0, 0, 1) as the last row");
  }
  given.translation = within_range(scale * given.translation);
  const Rotation rotation = rotation_of(quaternion_of(given.rotation));
  return {rotation, given * pivot - rotation * pivot};
}

template <Real T>
Pose rounded_pose(Pose pose, const Framing& framing, double scale) {
  // The rotation comes first, so that the translation makes up for it even far from the origin.
  round_to<T>(pose.rotation.entries);
  Vector3 shift = 1 / scale *
                  (framing.target_centre + framing.unit * pose.translation -
                   pose.rotation * framing.source_centre);
  round_to<T>(shift.entries);
  if (!is_finite(shift)) {
    throw_invalid("the translation overflows its type");
  }
  return {pose.rotation, scale * shift};
}

template <Real T>
std::array<T, 16> matrix_of(const Pose& pose, double scale) {
  std::array<T, 16> matrix{};
  each<3, 4>([&](int i, int j) {
    matrix[4 * i + j] = static_cast<T>(j < 3 ? pose.rotation(i, j) : pose.translation[i] / scale);
  });
  matrix.back() = 1;
  return matrix;
}

template <Real T>
std::array<double, 36> information_of(const Polished& polished, const Framing& framing,
                                      const Vector3& centroid, double scale) {
  constexpr double kRounding = std::numeric_limits<T>::epsilon();
  const double variance = std::max(polished.variance, kRounding * kRounding);
  // A turn w about the centroid is that about the centre, and the shift w x (centre - centroid).
  const Vector3 arm =
      polished.pose.rotation * (1 / framing.unit * (framing.source_centre - centroid));
  std::array<Motion, kFreedoms> motions{};
  each<3>([&](int axis) {
    Vector3 unit{};
    unit[axis] = 1;
    const Vector3 shift = cross(unit, arm);
    motions[axis] = {unit[0], unit[1], unit[2], shift[0], shift[1], shift[2]};
    motions[3 + axis][3 + axis] = 1;
  });
  Stiffness stiffness{};
  each_in_triangle<kFreedoms>([&](int i, int j) {
    each<kFreedoms, kFreedoms>([&](int k, int l) {
      stiffness(i, j) += motions[i][k] * polished.stiffness(k, l) * motions[j][l];
    });
  });
  // A freedom that is known beyond the type's range counts as less well known.
  Motion gains;
  each<kFreedoms>([&](int i) {
    const double most =
        std::sqrt(std::numeric_limits<T>::max()) / 4 / std::sqrt(std::max(stiffness(i, i), 1.0));
    gains[i] = std::min((i < 3 ? 1 : scale / framing.unit) / std::sqrt(variance), most);
  });
  std::array<double, 36> information{};
  each<kFreedoms, kFreedoms>([&](int i, int j) {
    const double entry = stiffness(i, j) * (gains[i] * gains[j]);
    information[kFreedoms * i + j] = std::isfinite(entry) ? entry : 0;
  });
  return information;
}

template decltype(rounded_pose<float>) rounded_pose<float>;
template decltype(rounded_pose<double>) rounded_pose<double>;
template decltype(matrix_of<float>) matrix_of<float>;
template decltype(matrix_of<double>) matrix_of<double>;
template decltype(information_of<float>) information_of<float>;
template decltype(information_of<double>) information_of<double>;

}  // namespace zono::align
