// Distances of single pairs. They are measured in double precision, as memory sets their time.

#include "so3/pairs.hpp"

#include "core/math/scalars.hpp"
#include "core/parallel/this_backend.hpp"
#include "so3/metric.hpp"

namespace zono::so3 {
namespace {

using Vector = Quaternion<double>;

/// A pair with `q` replaced by its image that is nearest to `p`.
struct Matched {
  Normalised p;
  Normalised q;

  /// The image is `left * q.unit * right`.
  Vector left;
  Vector right;
  Vector image;

  /// From the image to `p.unit`.
  Vector difference;
};

ZONO_INLINE Matched match(const Pairs& pairs, index_t i) {
  const Normalised p = pairs.p.read(i);
  const Normalised q = pairs.q.read(i);
  const bool is_plain = pairs.symmetries.size() == 1;
  const auto [left, right] = is_plain ? std::array{Vector::identity(), Vector::identity()}
                                      : pairs.symmetries.nearest(p.unit, q.unit);
  const Vector image = is_plain ? q.unit : left * q.unit * right;
  const double sign = pairs.metric == Metric::kPseudoSigned ? 1 : nearer_sign(p.unit, image);
  return {p, q, left, scaled(right, sign), scaled(image, sign), moved(p.unit, -sign, image)};
}

/// The gradient of the distance at `unit`, which `difference` leads to from the other rotation.
ZONO_INLINE Vector slope(Metric metric, const Vector& unit, Vector difference) {
  if (metric == Metric::kGeodesic && largest_magnitude(difference) < 0x1p-400) {
    difference = scaled(difference, 0x1p700);  // Only the direction counts.
  }
  const Vector tangent = moved(difference, -dot(difference, unit), unit);
  const double size = length(tangent);
  return metric == Metric::kGeodesic && size > 0 ? scaled(tangent, 2 / size) : tangent;
}

}  // namespace

template <class AnyBackend, Real T>
void measure_pairs(const AnyBackend& backend, const Pairs& pairs, T* out) {
  const auto measure_one = [=] ZONO_ANYWHERE(index_t i) {
    const Matched pair = match(pairs, i);
    const double square = dot(pair.difference, pair.difference);
    const T distance =
        pairs.metric == Metric::kGeodesic
            ? lesser(static_cast<T>(angle_of(length(pair.difference), square)), kPi<T>)
            : static_cast<T>(measure(pairs.metric, square));
    out[i] = pair.p.is_bad() || pair.q.is_bad() ? kNan<T> : distance;
  };
  for_each(backend, "so3.distance", pairs.count, measure_one, 16 + 4 * pairs.symmetries.size());
}

template <class AnyBackend, Real T>
void pull_back(const AnyBackend& backend, const Pairs& pairs, const Input<T>& grad, T* d_p,
               T* d_q) {
  const auto pull_back_one = [=] ZONO_ANYWHERE(index_t i) {
    const Matched pair = match(pairs, i);
    double weight = grad.data[i];
    if (!std::isfinite(weight)) {
      grad.check.fail(i);
    }
    weight = pair.p.is_bad() || pair.q.is_bad() ? kNan<double> : weight;
    if (d_p != nullptr) {
      const Vector at_p = slope(pairs.metric, pair.p.unit, pair.difference);
      pairs.p.write_like(d_p, i, scaled(scaled(at_p, weight), pair.p.inverse_length));
    }
    if (d_q != nullptr) {
      const Vector at_q = conjugate(pair.left) * slope(pairs.metric, pair.image, pair.difference) *
                          conjugate(pair.right);
      pairs.q.write_like(d_q, i, scaled(scaled(at_q, -weight), pair.q.inverse_length));
    }
  };
  for_each(backend, "so3.distance_backward", pairs.count, pull_back_one,
           32 + 4 * pairs.symmetries.size());
}

template <class AnyBackend, Real T>
void normalise(const AnyBackend& backend, const Rotations& rotations, index_t count,
               Quaternion<T>* units) {
  const auto normalise_one = [=]
      ZONO_ANYWHERE(index_t i) { units[i] = rounded<T>(rotations.read(i).unit); };
  for_each(backend, "so3.normalise", count, normalise_one, 8);
}

template <class AnyBackend, Real T>
void spoil_lines(const AnyBackend& backend, const Rotations& rotations, const View<T, 2>& lines) {
  const auto spoil_one = [=] ZONO_ANYWHERE(index_t row) {
    const index_t length = rotations.read(row).is_bad() ? lines.extent(1) : 0;
    for (index_t i = 0; i < length; ++i) {
      lines(row, i) = kNan<T>;
    }
  };
  for_each(backend, "so3.spoil", lines.extent(0), spoil_one, 8);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(spoil_lines);
ZONO_FOR_THIS_BACKEND_AND_REALS(measure_pairs);
ZONO_FOR_THIS_BACKEND_AND_REALS(pull_back);
ZONO_FOR_THIS_BACKEND_AND_REALS(normalise);

}  // namespace zono::so3
