#include "geodesic/signatures.hpp"
#include "ops/describe.hpp"

namespace zono::ops {
namespace {

/// Gives the points of all paths, and where each starts.
template <Real T>
Shape paths(const Context& context, const In<T>& distance, const In<T>& metric,
            const In<double>& tips, const std::vector<double>& spacing, MoreResults results) {
  const geodesic::Paths<T> found = geodesic::paths<T>(context, distance, metric, tips, spacing);
  results.add_copy(found.points);
  return found.starts;
}

}  // namespace

template <Real T>
void describe_geodesic(Table<T>& table) {
  using geodesic::Options;
  add<Options>(table, "geodesic.distance", geodesic::kDistance)
      .operand("walls", &Options::walls)
      .operand("source_values", &Options::source_values)
      .option("spacing", &Options::spacing)
      .shapes(geodesic::match_distance)
      .varies_on_gpu()
      .forward(geodesic::distance<T>);
  add<std::vector<double>>(table, "geodesic.paths", geodesic::kPaths)
      .option("spacing")
      .shapes(geodesic::match_paths)
      .forward(paths<T>);
}

ZONO_DESCRIBE_BOTH(describe_geodesic);

}  // namespace zono::ops
