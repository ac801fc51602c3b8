#include "zono/geodesic.hpp"

#include <algorithm>

#include "core/call/call.hpp"
#include "geodesic/points.hpp"
#include "geodesic/signatures.hpp"
#include "geodesic/trace.hpp"
#include "voronoi/refusal.hpp"

namespace zono::geodesic {
namespace {

/// Completes a signature with the grid of a metric, for `points` of d coordinates.
Match match_grid(const Signature& signature, GivenShapes shapes, const char* points,
                 const std::vector<double>& spacing) {
  Match match(signature, shapes);
  const auto d = static_cast<int>(match.specialise("d"));
  const Shape metric = match.shape("metric");
  const bool has_matrices = std::ssize(metric) == d + 2 && metric[d] == d && metric[d + 1] == d;
  if (std::ssize(metric) != d && !has_matrices) {
    throw_invalid(points, " have ", d, " coordinates, so metric must have ", d,
                  " axes, or those and (", d, ", ", d, "), not the shape ", format_shape(metric));
  }
  match.define_as("grid", "field", d);
  require_grid_size("metric", match.axes("grid"));
  if (const double least = std::ranges::min(one_for_each("spacing", spacing, d, "axes"));
      least <= 0) {
    throw_invalid("spacing must be positive, not ", least);
  }
  return match;
}

/// The arguments that both functions share.
template <Real T>
class Metric {
 public:
  Metric(const AnyView<const T>& metric, const Match& match, const std::vector<double>& spacing)
      : metric_(metric), is_cost_(metric.rank() == match["d"]), grid_(match.axes("grid")) {
    std::ranges::copy(one_for_each("spacing", spacing, match["d"], "axes"), spacing_.begin());
  }

  const Shape& grid() const { return grid_; }

  /// Tells whether the grid has no points, and then refuses any that are said to lie in it.
  bool is_empty(const char* points, index_t count) const {
    if (product(grid_) == 0 && count > 0) {
      throw_invalid(points, " cannot lie in a grid of shape ", format_shape(grid_));
    }
    return product(grid_) == 0;
  }

  template <class AnyBackend>
  Terrain read(Call<AnyBackend>& call) const {
    const Input<T> input = call.input("metric", metric_, Layout(metric_.shape()),
                                      is_cost_ ? "a cost must be positive" : "must be finite");
    const auto raise_asymmetric = [this](index_t index) {
      voronoi::throw_asymmetric("metric", grid_, index);
    };
    const auto raise_not_positive = [this](index_t index) {
      if (is_cost_) {
        throw NotPositiveDefiniteError(
            name_element("metric", grid_, index) + " is a cost, and must be positive", index);
      }
      voronoi::throw_indefinite("metric", grid_, index);
    };
    const auto raise_out_of_range = [this](index_t index) {
      throw_invalid(name_element("metric", grid_, index),
                    " is out of range with this spacing: it is too ill-conditioned, or its steps "
                    "are too short for their type");
    };
    return {.grid = tile_grid(grid_),
            .spacing = spacing_,
            .metric = input.data,
            .is_cost = is_cost_,
            .not_a_number = input.check,
            .not_symmetric = call.check(raise_asymmetric),
            .not_positive = call.check(raise_not_positive),
            .out_of_range = call.check(raise_out_of_range)};
  }

 private:
  const AnyView<const T>& metric_;
  bool is_cost_;
  Shape grid_;
  std::array<double, kMaxDimension> spacing_{};
};

template <class AnyBackend>
Sources read_sources(Call<AnyBackend>& call, const AnyView<const std::int64_t>& sources,
                     const Options& options) {
  const index_t count = sources.extent(0);
  return {
      .count = count,
      .indices = call.input("sources", sources, Layout(sources.shape()), "must be in the grid"),
      .on_wall = call.check([](index_t i) { throw_invalid("sources[", i, "] lies on a wall"); }),
      .values = options.source_values
                    ? call.input("source_values", *options.source_values, Layout({count}))
                    : Input<double>()};
}

/// Lowers `values`, which are finite at the sources, to the distance, and writes that to `out`.
template <Real T, class AnyBackend>
void measure(Call<AnyBackend>& call, const Terrain& terrain, bool sources_differ, double* values,
             T* out, const Shape& grid) {
  const AnyBackend& backend = call.backend();
  const Check overflow = call.check([grid](index_t index) {
    throw_invalid(name_element("the distance at ", grid, index), " overflows its type");
  });
  const auto graph_of = [&](Scheme scheme, const double* fixed_values) {
    Graph<T> graph = build_graph<AnyBackend, T>(backend, terrain, scheme, fixed_values);
    call.raise_failure();
    return graph;
  };
  const auto write_out = [&] {
    const Call unreached(backend);
    write_distance(backend, terrain, values, out, unreached.finding(), overflow);
    return unreached.first_failure().has_value();
  };
  const Graph<T> upwind = graph_of(Scheme::kUpwind, nullptr);

  // A matrix's stencils may leave out a corner, or a room behind a narrow door. Steps along the
  // axes reach those, so it takes them to tell that a source there is beaten.
  auto given = backend.template allocate<double>(
      sources_differ && !terrain.is_cost ? terrain.grid.slots() : 0);
  if (given.size() > 0) {
    backend.copy(values, given.data(), given.size() * sizeof(double));
    solve(backend, graph_of(Scheme::kAxisSteps, nullptr), values);
    keep_unbeaten(backend, given, values);
  }
  solve(backend, upwind, values);
  if (write_out() && !terrain.is_cost) {
    solve(backend, graph_of(Scheme::kAxisSteps, values), values);
    write_out();
  }
  // The scheme may take longer than those steps, and then the source counts after all.
  if (given.size() > 0 && restore_sources(backend, given, values)) {
    solve(backend, upwind, values);
    write_out();
  }
}

}  // namespace

Match match_distance(GivenShapes shapes, const Options& options) {
  const Match match = match_grid(kDistance, shapes, "sources", options.spacing);
  if (shapes[kDistance.parameter("walls")]) {
    require_shape("walls", match.shape("walls"), match.axes("grid"));
  }
  const Shape values = match.shape("source_values");
  if (const Shape count = {match["s"]}; broadcast(values, count) != count) {
    throw_invalid("source_values must be one number, or one for each of the ", count[0],
                  " sources, not of shape ", format_shape(values));
  }
  return match;
}

Match match_paths(GivenShapes shapes, const std::vector<double>& spacing) {
  require_grid_size("distance", to_shape(shapes[0]));
  const Match match = match_grid(kPaths, shapes, "tips", spacing);
  require_shape("distance", match.shape("distance"), match.axes("grid"));
  return match;
}

template <Real T>
void distance(const Context& context, const AnyView<const T>& metric,
              const AnyView<const std::int64_t>& sources, const AnyView<T>& out,
              const Options& options) {
  const Match match =
      match_distance(shapes_of(metric, sources, options.walls, options.source_values), options);
  match.require_results(shapes_of(out));
  const Metric<T> given(metric, match, options.spacing);
  const Layout grid(given.grid());
  if (given.is_empty("sources", match["s"])) {
    return;
  }
  run_call(context, {"geodesic.distance", Needs::kWaits}, [&](auto& call) {
    const auto& backend = call.backend();
    Terrain terrain = given.read(call);
    const bool* walls = options.walls ? call.input("walls", *options.walls, grid).data : nullptr;
    const auto is_wall = mark_walls(backend, terrain, walls);
    terrain.is_wall = is_wall.data();
    terrain.may_have_walls = walls != nullptr || terrain.is_cost;
    auto values = place_sources(backend, terrain, read_sources(call, sources, options));
    const bool sources_differ =
        options.source_values && product(options.source_values->shape()) > 1;
    measure(call, terrain, sources_differ, values.data(), call.output("out", out, grid),
            grid.shape);
  });
}

template <Real T>
Paths<T> paths(const Context& context, const AnyView<const T>& distance,
               const AnyView<const T>& metric, const AnyView<const double>& tips,
               const std::vector<double>& spacing) {
  const Match match = match_paths(shapes_of(distance, metric, tips), spacing);
  const Metric<T> given(metric, match, spacing);
  Paths<T> found{Array<T, 2>(context, {0, match["d"]}), {0}};
  if (given.is_empty("tips", tips.extent(0)) || tips.extent(0) == 0) {
    return found;
  }
  run_call(context, {"geodesic.paths"}, [&]<class AnyBackend>(Call<AnyBackend>& call) {
    const AnyBackend& backend = call.backend();
    const Input<T> heights = call.input("distance", distance, Layout(given.grid()),
                                        "must be finite, or infinite where there is no path");
    Terrain terrain = given.read(call);
    auto is_wall = mark_walls(backend, terrain, nullptr);
    const auto values =
        read_distance(backend, terrain.grid, heights.data, heights.check, is_wall.data());
    terrain.is_wall = is_wall.data();
    const Graph<T> graph = build_graph<AnyBackend, T>(backend, terrain, Scheme::kUpwind, nullptr);
    call.raise_failure();
    found = trace(backend, graph, is_wall.data(), values.data(),
                  call.input("tips", tips, Layout(tips.shape()), "must be in the grid"),
                  tips.extent(0));
  });
  return found;
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE(T)                                                                      \
  template void distance(const Context&, const AnyView<const T>&,                                \
                         const AnyView<const std::int64_t>&, const AnyView<T>&, const Options&); \
  template Paths<T> paths(const Context&, const AnyView<const T>&, const AnyView<const T>&,      \
                          const AnyView<const double>&, const std::vector<double>&)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::geodesic
