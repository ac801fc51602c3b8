#include "geodesic/signatures.hpp"
#include "ops/describe.hpp"

namespace zono::ops {
namespace {

using geodesic::Options;

struct DistanceCall : Options {
  bool return_nearest = false;
};

struct PathsCall : geodesic::PathOptions {
  std::vector<double> spacing;
};

template <class Owner>
void set_periodic(Owner& options, const Shape& flags) {
  options.periodic.assign(flags.begin(), flags.end());
}

std::optional<geodesic::Sources> either(const MaybeIn<double>& positions,
                                        const MaybeIn<bool>& mask) {
  if (mask) {
    return *mask;
  }
  return positions;
}

/// The operands and options that both kinds of distance have.
template <Real T, class Call>
Description<T, Call> with_medium(Description<T, Call> entry) {
  return entry.operand("walls", &Options::walls)
      .option("spacing", &Options::spacing)
      .option("order", &Options::order, {1, 2})
      .option("periodic", set_periodic<Options>)
      .option("limit", &Options::limit)
      .option("spatial_ndim", &Options::spatial_ndim,
              {geodesic::kMinDimension, geodesic::kMaxDimension});
}

template <Real T>
void describe_distance(Table<T>& table) {
  using Wide = std::optional<Out<double>>;
  with_medium(add<DistanceCall>(table, "geodesic.distance", geodesic::kDistance))
      .operand("source_values", &Options::source_values)
      .operand("drift", &Options::drift)
      .operand("at", &Options::at)
      .option("return_nearest", &DistanceCall::return_nearest)
      .shapes([](GivenShapes shapes, const DistanceCall& call) {
        return geodesic::match_distance(shapes, call, call.return_nearest);
      })
      .forward([](const Context& context, const In<T>& metric, const MaybeIn<double>& sources,
                  const MaybeIn<bool>& mask, const Out<T>& out, const Out<std::int64_t>& nearest,
                  const DistanceCall& call, geodesic::Tape* tape) {
        Options options = call;  // NOLINT(cppcoreguidelines-slicing)
        options.nearest = call.return_nearest ? std::optional(nearest) : std::nullopt;
        geodesic::distance(context, metric, either(sources, mask).value(), out, options, tape);
      })
      .backward({"metric", "source_values", "drift", "at"},
                [](const Context& context, const In<T>& grad, const In<T>& metric,
                   const MaybeIn<double>& sources, const MaybeIn<bool>& mask,
                   const std::optional<Out<T>>& d_metric, const Wide& d_source_values,
                   const Wide& d_drift, const Wide& d_at, const DistanceCall& call,
                   const geodesic::Tape& tape) {
                  geodesic::distance_backward<T>(
                      context, grad, metric, either(sources, mask).value(),
                      {d_metric, d_source_values, d_drift, d_at}, call, tape);
                });
}

template <Real T>
void signed_distance(const Context& context, const In<T>& level, const In<T>& metric,
                     const MaybeIn<T>& extend, const Out<T>& out, const Out<T>& extended,
                     const Options& options) {
  using Extension = geodesic::Extension<T>;
  geodesic::signed_distance<T>(context, level, metric, out, options,
                               extend ? std::optional(Extension{*extend, extended}) : std::nullopt);
}

/// Gives the points of all paths, and where each starts.
template <Real T>
Shape paths(const Context& context, const In<T>& distance, const In<T>& metric,
            const In<double>& tips, const MaybeIn<double>& sources, const MaybeIn<bool>& mask,
            const PathsCall& call, MoreResults results) {
  const geodesic::Paths<T> found =
      geodesic::paths<T>(context, distance, metric, tips, call.spacing,
                         {either(sources, mask), call.periodic, call.drift});
  results.add_copy(found.points);
  return found.starts;
}

}  // namespace

template <Real T>
void describe_geodesic(Table<T>& table) {
  describe_distance(table);
  with_medium(add<Options>(table, "geodesic.signed_distance", geodesic::kSignedDistance))
      .shapes(geodesic::match_signed_distance)
      .forward(signed_distance<T>);
  add<PathsCall>(table, "geodesic.paths", geodesic::kPaths)
      .operand("drift", &PathsCall::drift)
      .option("spacing", &PathsCall::spacing)
      .option("periodic", set_periodic<PathsCall>)
      .shapes([](GivenShapes shapes, const PathsCall& call) {
        return geodesic::match_paths(shapes, call.spacing, call.periodic);
      })
      .forward(paths<T>);
}

ZONO_DESCRIBE_BOTH(describe_geodesic);

}  // namespace zono::ops
