#include <algorithm>

#include "geodesic/arguments.hpp"
#include "geodesic/fronts.hpp"
#include "geodesic/signatures.hpp"

namespace zono::geodesic {

Match match_signed_distance(GivenShapes shapes, const Options& options) {
  Match match(kSignedDistance, shapes);
  const Shape level = match.shape("level");
  Extents::of_field("level", level, options.spatial_ndim, match.shape("metric"))
      .require_medium(options.spacing, options.periodic, shapes[kSignedDistance.parameter("walls")],
                      std::nullopt);
  require_options(options);
  shapes[kSignedDistance.parameter("extend")]
      ? match.define_as("kept", "whole", static_cast<int>(level.size()))
      : match.define("kept", 0);
  return match;
}

template <Real T>
void signed_distance(const Context& context, const AnyView<const T>& level,
                     const AnyView<const T>& metric, const AnyView<T>& out, const Options& options,
                     const std::optional<Extension<T>>& extension) {
  if (options.source_values || options.drift || options.at || options.nearest) {
    throw_invalid("signed_distance takes none of source_values, drift, at and nearest");
  }
  const std::optional extend = extension ? std::optional(extension->values) : std::nullopt;
  match_signed_distance(shapes_of(level, metric, options.walls, extend), options);
  require_shape("out", out.shape(), level.shape());
  if (extension) {
    require_shape("extended", extension->out.shape(), level.shape());
  }
  const Extents extents =
      Extents::of_field("level", level.shape(), options.spatial_ndim, metric.shape());
  if (extents.is_empty("", 0)) {
    return;
  }
  run_call(context, {"geodesic.signed_distance", Needs::kWaits}, [&](auto& call) {
    const Layout layout(level.shape());
    const Input<T> heights = call.input("level", level, layout);
    const Input<T> values =
        extension ? call.input("extend", extension->values, layout) : Input<T>();
    Setting setting{.medium = lay_out_medium(context, extents, options.spacing, options.periodic),
                    .order = options.order,
                    .limit = options.limit,
                    .is_wide = std::is_same_v<T, double>};
    read_metric(call, extents, metric, setting.medium);
    read_rest(call, extents, options.walls, std::nullopt, setting.medium);
    const LevelSet set{heights.data, heights.check, values.data, values.check};
    const Results results{call.output("out", out, layout), check_overflow(call, layout.shape),
                          nullptr, heights.data};
    T* const extended = extension ? call.output("extended", extension->out, layout) : nullptr;

    const index_t problems = product(extents.batch);
    const index_t run = setting.problems_at_once(context.device.is_cuda());
    Fronts last;
    for (index_t first = 0; first < problems; first += run) {
      setting.medium.first_problem = first;
      Array<double, 1> carried;
      const Fronts fronts =
          spread_from_zero_set(call, setting, std::min(run, problems - first), last, set, carried);
      write_field(call.backend(), fronts.field(setting), fronts.problems, results);
      if (extension) {
        write_carried(call.backend(), fronts.field(setting), fronts.problems, carried.data(),
                      extended);
      }
      last = fronts.lasting(setting);
    }
  });
}

template decltype(signed_distance<float>) signed_distance<float>;
template decltype(signed_distance<double>) signed_distance<double>;

}  // namespace zono::geodesic
