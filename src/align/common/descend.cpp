// Iterative closest points on the thinned surfaces.

#include "align/common/gauss_newton.hpp"

namespace zono::align {
namespace {

struct OnSurfaces {
  Scene scene;
  double width;
  double grip;

  /// Of the source's points. The order of their tree spreads them evenly.
  int stride;

  ZONO_INLINE Surfel moved(int i, const Descent& descent) const {
    return descent.pose * Scaled(scene.source, scene.unit())[i * stride];
  }

  ZONO_INLINE int match(const Team& team, int i, const Descent& descent) const {
    constexpr double kReachPerWidth = 2.5;
    if (const int point = i * stride; !scene.source.is_kept[point]) {
      return kNone;
    }
    const Scaled target(scene.target, scene.unit(), team);
    const Surfel own = moved(i, descent);
    const double reach = greater(0.6 * target.spacing(), kReachPerWidth * width);
    return target.nearest(own.position, reach, [&](const Vector3& normal) {
      return std::abs(dot(normal, own.normal)) > kLeastCosine;
    });
  }

  ZONO_INLINE void add(int i, int match, const Descent& descent, MatchSums& sums) const {
    const Surfel own = moved(i, descent);
    const Surfel other = Scaled(scene.target, scene.unit())[match];
    sums.add(lever_gain(scene) * (own.position - descent.pose.translation),
             {own.normal, other.normal}, other.position - own.position, width, 1, grip);
  }
};

}  // namespace

template <class AnyBackend>
void descend(const AnyBackend& backend, const Scene& scene, Start start, Candidates& candidates) {
  // Planes alone would let a flat or tiny cloud slide.
  constexpr double kGrip = 0.005;
  constexpr int kFewPoints = 1000;
  constexpr int kStepsOnAll = 4;
  const bool is_guess = start == Start::kGuess;
  const Schedule schedule = is_guess ? Schedule{20, 0.12, 0.015} : Schedule{12, 0.04, 0.015};
  auto descents = backend.template allocate<Descent>(candidates.size());
  const auto begin = [in = candidates.data(), out = descents.data()]
      ZONO_ANYWHERE(index_t i) { out[i] = {in[i].pose, false, {}}; };
  for_each(backend, "align.begin", candidates.size(), begin);
  for (int step = 0; step <= schedule.steps; ++step) {
    const auto points = static_cast<int>(scene.source.tree.size);
    const int stride = step + kStepsOnAll <= schedule.steps ? greater(points / kFewPoints, 1) : 1;
    const OnSurfaces stage{scene, schedule.width(step), is_guess ? 0 : kGrip, stride};
    take_step(backend, scene, stage, ceil_div(points, stride), descents,
              is_guess ? kLeastStiffness : 0, 0);
  }
  const auto end = [in = descents.data(), out = candidates.data()]
      ZONO_ANYWHERE(index_t i) { out[i] = {in[i].pose, in[i].sums.merit}; };
  for_each(backend, "align.end", candidates.size(), end);
}

ZONO_FOR_THIS_BACKEND(descend);

}  // namespace zono::align
