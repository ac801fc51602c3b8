// The last steps match the scans' own points, so that a copy is found exactly. Their normals are
// those of the thinned surfaces, since a dense scan's nearest points show only its noise.

#include "align/common/gauss_newton.hpp"
#include "core/math/atomics.hpp"

namespace zono::align {
namespace {

/// A point of the source, centred and scaled.
struct Sample {
  Vector3 position;

  /// Of both surfaces, in the source's axes.
  Vector3 own_normal;
  Vector3 other_normal;

  /// The point of the thinned source beside it; `kNone` if the surfaces do not meet there.
  int surfel;

  /// Its last match, which bounds the search for the next.
  int match;
};

struct PickSamples {
  Scene scene;
  Scan source;
  index_t count;
  const Pose* pose;
  Sample* samples;
  std::uint32_t* crowds;

  ZONO_INLINE void operator()(index_t i) const {
    constexpr double kAlikeCosine = 0.8;
    const Scaled own(scene.source, scene.unit());
    const Scaled other(scene.target, scene.unit());
    Sample sample{own.scaled(source[picked_row(i, source.size, count)]), {}, {}, kNone, kNone};
    const int surfel = own.nearest(sample.position, 0.5 * own.spacing());
    const int facing =
        surfel == kNone ? kNone : other.nearest(*pose * sample.position, 0.6 * other.spacing());
    if (facing != kNone) {
      sample.own_normal = own[surfel].normal;
      sample.other_normal = transposed(pose->rotation) * other[facing].normal;
      if (std::abs(dot(sample.own_normal, sample.other_normal)) > kAlikeCosine) {
        sample.surfel = surfel;
        atomic_add(crowds[surfel], 1U);
      }
    }
    samples[i] = sample;
  }
};

struct OnPoints {
  Scene scene;
  TreeView target;
  Sample* samples;

  /// How many samples each point of the thinned source has.
  const std::uint32_t* crowds;

  /// It follows the residuals' weighted deviation, and at Gaussian noise settles at 2.3 sigma.
  ZONO_INLINE static double width_after(const MatchSums& last) {
    constexpr double kFirst = 0.015;
    constexpr double kDeviations = 2.5;
    const double width =
        last.weight > 0 ? kDeviations * std::sqrt(last.squares / last.weight) : kFirst;
    return lesser(greater(width, 1e-5), 2 * kFirst);
  }

  ZONO_INLINE int match(const Team& team, int i, const Descent& descent) const {
    const Sample& sample = samples[i];
    if (sample.surfel == kNone) {
      return kNone;
    }
    const Vector3 query =
        Scaled(scene.target, scene.unit()).unscaled(descent.pose * sample.position);
    const double reach = 0.6 * scene.target.frame->spacing;
    int match = sample.match;
    target.search(team, query,
                  match == kNone ? reach * reach : squared_norm(target.points[match] - query),
                  [&](index_t point, double distance) {
                    match = static_cast<int>(point);
                    return distance;
                  });
    return match;
  }

  ZONO_INLINE void add(int i, int match, const Descent& descent, MatchSums& sums) const {
    Sample& sample = samples[i];
    sample.match = match;
    const Pose& pose = descent.pose;
    const Vector3 position = pose * sample.position;
    const Vector3 other = Scaled(scene.target, scene.unit()).scaled(target.points[match]);
    // A crowd shares its faults, and so counts less than its number.
    const double share = inverse_root(static_cast<double>(crowds[sample.surfel]));
    sums.add(lever_gain(scene) * (position - pose.translation),
             {pose.rotation * sample.own_normal, pose.rotation * sample.other_normal},
             other - position, width_after(descent.sums), share, 0);
  }
};

}  // namespace

template <class AnyBackend>
Polished polish(const AnyBackend& backend, const Scene& scene, const Scan& source,
                const TreeView& target, const Pose* pose) {
  constexpr index_t kMostSamples = 20480;
  constexpr int kMostSteps = 10;
  constexpr double kTolerance = 3e-5;
  const index_t count = lesser(source.size, kMostSamples);
  auto samples = backend.template allocate<Sample>(count);
  auto crowds = zeros<std::uint32_t>(backend, scene.source.tree.size);
  for_each(backend, "align.samples", count,
           PickSamples{scene, source, count, pose, samples.data(), crowds.data()}, 256);
  auto descent = backend.template allocate<Descent>(1);
  for_each(backend, "align.begin", 1,
           [=, out = descent.data()] ZONO_ANYWHERE(index_t) { *out = {*pose, false, {}}; });
  for (int step = 0; step < kMostSteps; ++step) {
    take_step(backend, scene, OnPoints{scene, target, samples.data(), crowds.data()},
              static_cast<int>(count), descent, kLeastStiffness, step < 2 ? 0 : kTolerance);
  }

  auto polished = backend.template allocate<Polished>(1);
  const auto finish = [=, in = descent.data(), out = polished.data()] ZONO_ANYWHERE(index_t) {
    const MatchSums& sums = in->sums;
    const auto gain = [&](int i) { return i < 3 ? 1 / lever_gain(scene) : 1; };
    *out = {in->pose, {}, sums.weight > 0 ? sums.squares / sums.weight : 0};
    each_in_triangle<kFreedoms>([&](int i, int j) {
      out->stiffness(i, j) = sums.equations.matrix(i, j) * (gain(i) * gain(j));
    });
  };
  for_each(backend, "align.polished", 1, finish);
  return fetch(backend, polished.data());
}

ZONO_FOR_THIS_BACKEND(polish);

}  // namespace zono::align
