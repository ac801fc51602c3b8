#include "core/parallel/this_backend.hpp"
#include "se3/poses.hpp"

namespace zono::se3 {

template <class AnyBackend, Real T>
void measure_pairs(const AnyBackend& backend, const Pairs& pairs, T* out) {
  const auto measure = [=] ZONO_ANYWHERE(index_t i) {
    const ReadPose p = pairs.p.read(i);
    const ReadPose q = pairs.q.read(i);
    const Quaternion<double> own = p.rotation().read(0).unit;
    const Quaternion<double> other = q.rotation().read(0).unit;
    const Quaternion<double> image = other * pairs.group.nearest(conjugate(other) * own);
    const double chord = length(moved(own, -nearer_sign(own, image), image));
    const double sum =
        length_of(p.place - q.place) + pairs.weight * so3::angle_of(chord, chord * chord);
    out[i] = p.is_bad || q.is_bad ? kNan<T> : static_cast<T>(sum);
  };
  for_each(backend, "se3.distance", pairs.count, measure, 32 + 4 * pairs.group.size);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(measure_pairs);

}  // namespace zono::se3
