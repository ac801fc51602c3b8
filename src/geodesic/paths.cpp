#include "geodesic/arguments.hpp"
#include "geodesic/signatures.hpp"
#include "geodesic/trace.hpp"

namespace zono::geodesic {
namespace {

Extents extents_of(const Shape& distance, const Shape& metric, index_t d) {
  return metric.empty() && std::ssize(distance) == d ? Extents{{}, distance}
                                                     : Extents::of_points("tips", {}, d, metric);
}

}  // namespace

Match match_paths(GivenShapes shapes, const std::vector<double>& spacing,
                  const std::vector<bool>& periodic) {
  require_grid_size("distance", to_shape(shapes[0]));
  const Match match(kPaths, shapes);
  const Extents extents = extents_of(match.shape("distance"), match.shape("metric"), match["d"]);
  require_shape("distance", match.shape("distance"), extents.grid);
  extents.require_medium(spacing, periodic, std::nullopt, shapes[kPaths.parameter("drift")]);
  return match;
}

template <Real T>
Paths<T> paths(const Context& context, const AnyView<const T>& distance,
               const AnyView<const T>& metric, const AnyView<const double>& tips,
               const std::vector<double>& spacing, const PathOptions& options) {
  const auto [positions, mask] = shapes_of_sources(options.sources ? &*options.sources : nullptr);
  const std::array shapes = {
      given_shape(distance),     given_shape(metric), given_shape(tips), positions, mask,
      given_shape(options.drift)};
  const index_t d = match_paths(shapes, spacing, options.periodic)["d"];
  const Extents extents = extents_of(distance.shape(), metric.shape(), d);
  Paths<T> found{Array<T, 2>(context, {0, d}), {0}};
  if (extents.is_empty("tips", tips.extent(0)) || tips.extent(0) == 0) {
    return found;
  }
  run_call(context, {"geodesic.paths"}, [&]<class AnyBackend>(Call<AnyBackend>& call) {
    const Input<T> heights = call.input("distance", distance, Layout(extents.grid),
                                        "must be finite, or infinite where there is no path");
    Journey journey{.medium = lay_out_medium(context, extents, spacing, options.periodic),
                    .bad_distance = heights.check,
                    .count = tips.extent(0)};
    journey.medium.distance = heights.data;
    read_metric(call, extents, metric, journey.medium);
    read_rest(call, extents, std::nullopt, options.drift, journey.medium);
    journey.tips = call.input("tips", tips, Layout(tips.shape()), "must be in the grid");
    if (options.sources) {
      journey.sources = read_sources(call, extents, *options.sources);
    }
    journey.astray = call.check([](index_t tip) {
      throw_invalid("tips[", tip, "] leads down to a point where there is none of the sources");
    });
    found = trace<AnyBackend, T>(call, journey);
  });
  return found;
}

template decltype(paths<float>) paths<float>;
template decltype(paths<double>) paths<double>;

}  // namespace zono::geodesic
