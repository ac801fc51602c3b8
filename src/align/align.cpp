#include "zono/align.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "align/passes.hpp"
#include "align/search.hpp"
#include "align/signatures.hpp"
#include "core/call/call.hpp"

namespace zono::align {
namespace {

void require_count(const char* name, index_t points) {
  constexpr index_t kLimit = std::numeric_limits<std::int32_t>::max();
  if (points < 3) {
    throw_invalid(name, " must have shape (n, 3) with at least 3 points, not (", points, ", 3)");
  }
  if (points > kLimit) {
    throw_invalid(name, " has ", points, " points, but the limit is 2^31 - 1 = ", kLimit);
  }
}

template <class AnyBackend, Real T>
std::array<Cloud, 2> read_clouds(Call<AnyBackend>& call, const AnyView<const T>& source,
                                 const AnyView<const T>& target) {
  double greatest = std::numeric_limits<double>::min();
  const auto read = [&](const char* name, const AnyView<const T>& points) {
    const Input<T> input = call.input(name, points, Layout(points.shape()));
    const Cloud cloud{input.data, points.extent(0), 1};
    greatest = std::max(greatest, magnitude(call.backend(), cloud, input.check));
    return cloud;
  };
  std::array clouds = {read("source", source), read("target", target)};
  call.raise_failure();
  clouds[0].scale = clouds[1].scale = std::ldexp(1.0, -std::ilogb(greatest));
  return clouds;
}

template <Real T, std::size_t kCount>
void round_to(std::array<double, kCount>& numbers) {
  for (double& number : numbers) {
    // GCC 12 drops a conversion to float and back when it vectorises it.
    const volatile auto narrow = static_cast<T>(number);
    number = narrow;
  }
}

/// The pose in the caller's units and precision. The rotation is rounded first, so that the
/// translation makes up for that even far from the origin.
template <Real T>
Pose callers_pose(Pose pose, const Frame& source, const Frame& target, double unit, double scale) {
  round_to<T>(pose.rotation.entries);
  const Vector3 shift = target.centre + unit * pose.translation - pose.rotation * source.centre;
  pose.translation = 1 / scale * shift;
  round_to<T>(pose.translation.entries);
  if (!std::isfinite(pose.translation[main_axis(pose.translation)])) {
    throw_invalid("the translation overflows its type");
  }
  return pose;
}

template <Real T>
std::array<T, 16> matrix_of(const Pose& pose) {
  std::array<T, 16> matrix{};
  each<3, 4>([&](int i, int j) {
    matrix[4 * i + j] = static_cast<T>(j < 3 ? pose.rotation(i, j) : pose.translation[i]);
  });
  matrix.back() = 1;
  return matrix;
}

}  // namespace

Match match_rigid(GivenShapes shapes, const Options& options) {
  const Match match(kRigid, shapes);
  require_count("source", match["n"]);
  require_count("target", match["m"]);
  if (options.sigma && (!std::isfinite(*options.sigma) || *options.sigma <= 0)) {
    throw_invalid("sigma must be positive and finite, not ", *options.sigma);
  }
  return match;
}

template <Real T>
double rigid(const Context& context, const AnyView<const T>& source, const AnyView<const T>& target,
             const AnyView<T>& transform, const Options& options) {
  match_rigid(shapes_of(source, target), options).require_results(shapes_of(transform));
  double result = 0;
  run_call(context, {"align.rigid", Needs::kWaits}, [&](auto& call) {
    const auto& backend = call.backend();
    const auto [from, to] = read_clouds(call, source, target);
    const PreparedScene prepared = prepare_scene(backend, from, to);
    const Scene& scene = prepared.scene;
    const Candidate best = refine(backend, scene, vote(backend, scene));

    const auto [source_frame, target_frame] = fetch(backend, prepared.frames.data());
    const double unit = unit_of(source_frame, target_frame);
    const Pose pose = callers_pose<T>(best.pose, source_frame, target_frame, unit, to.scale);
    const std::array<T, 16> matrix = matrix_of<T>(pose);
    backend.copy(matrix.data(), call.output("transform", transform, Layout({4, 4})),
                 sizeof(matrix));

    const double sigma = options.sigma ? *options.sigma * to.scale : unit / 20;
    const bool was_thinned = to.size > scene.target.tree.size;
    const Tree whole = was_thinned ? build_tree(backend, to, to.size) : Tree();
    result = score(backend, from, was_thinned ? whole.view() : scene.target.tree,
                   {pose.rotation, to.scale * pose.translation}, std::clamp(sigma, 1e-150, 1e150));
  });
  return result;
}

template double rigid(const Context&, const AnyView<const float>&, const AnyView<const float>&,
                      const AnyView<float>&, const Options&);
template double rigid(const Context&, const AnyView<const double>&, const AnyView<const double>&,
                      const AnyView<double>&, const Options&);

}  // namespace zono::align
