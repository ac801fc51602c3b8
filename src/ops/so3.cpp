#include "ops/rotations.hpp"
#include "so3/signatures.hpp"

namespace zono::ops {
namespace {

using so3::Index, so3::Options;

so3::Symmetry& symmetry_of(Options& options) { return options.convention.symmetry; }
so3::Symmetry& other_symmetry_of(Options& options) { return options.convention.other_symmetry; }

void set_side(Options& options, so3::Side side) { options.convention.symmetry_side = side; }

void set_scalar_first(Options& options, bool is_first) {
  options.convention.scalar_first = is_first;
}

template <Real T>
Description<T, Options> with_convention(Description<T, Options> entry) {
  return with_group<other_symmetry_of>(with_group<symmetry_of>(std::move(entry)), "other_group",
                                       "other_members")
      .option("symmetry_side", set_side, {"right", "left"})
      .option("scalar_first", set_scalar_first);
}

template <Real T>
void describe_distances(Table<T>& table) {
  const Limits metrics = {"geodesic", "pseudo", "pseudo_signed"};
  with_convention(add<Options>(table, "so3.distance", so3::kDistance))
      .option("metric", &Options::metric, metrics)
      .shapes(so3::match_distance)
      .needs_no_wait()
      .forward(so3::distance<T>)
      .backward({"p", "q"}, so3::distance_backward<T>);
  with_convention(add<Options>(table, "so3.cdist", so3::kCdist))
      .option("metric", &Options::metric, metrics)
      .shapes(so3::match_cdist)
      .needs_no_wait()
      .forward(so3::cdist<T>);
  add<so3::Metric>(table, "so3.box_distance", so3::kBoxDistance)
      .option("metric", metrics)
      .needs_no_wait()
      .forward(so3::box_distance<T>);
  add<so3::Metric>(table, "so3.child_distances", so3::kChildDistances)
      .option("metric", metrics)
      .needs_no_wait()
      .forward(so3::child_distances<T>);
}

template <Real T>
void describe_conversions(Table<T>& table) {
  using so3::EulerOptions;
  add<bool>(table, "so3.from_matrix", so3::kFromMatrix)
      .option("scalar_first")
      .needs_no_wait()
      .forward(so3::from_matrix<T>);
  add<EulerOptions>(table, "so3.from_euler", so3::kFromEuler)
      .option("axes", &EulerOptions::axes)
      .option("degrees", &EulerOptions::degrees)
      .option("scalar_first", &EulerOptions::scalar_first)
      .shapes(so3::match_euler)
      .needs_no_wait()
      .forward(so3::from_euler<T>);
  add<bool>(table, "so3.relative", so3::kRelative)
      .option("scalar_first")
      .needs_no_wait()
      .forward(so3::relative<T>);
}

template <Real T>
void describe_index(Table<T>& table) {
  using Methods = IndexMethods<Index<T>>;
  with_convention(add<Options>(table, "Index.build", "rotations(*rows) -> index()"))
      .forward([](const Context& context, const In<T>& rotations, const Options& options) {
        return Index<T>(context, rotations, options.convention);
      });
  with_convention(add<Options>(table, "Index.restore", "rows(n, 4) -> index()"))
      .forward([](const Context& context, const In<T>& rows, const Options& options) {
        Index<T> index(context, options.convention);
        index.restore(context, rows);
        return index;
      });
  add(table, "Index.save", "index() ->").forward(Methods::save);
  add(table, "Index.size", "index() ->").forward(Methods::size);
  add(table, "Index.add", "index(), rotations(*rows) ->").forward(Methods::add);
  add<index_t>(table, "Index.query", so3::kQuery)
      .option("k", {1, std::numeric_limits<index_t>::max()})
      .shapes(so3::match_query)
      .needs_no_wait()
      .forward(Methods::template query<T>);
  add<double>(table, "Index.query_radius", so3::kQueryRadius)
      .option("radius")
      .forward(Methods::query_radius);
}

}  // namespace

template <Real T>
void describe_so3(Table<T>& table) {
  describe_distances(table);
  describe_conversions(table);
  describe_index(table);
}

ZONO_DESCRIBE_BOTH(describe_so3);

}  // namespace zono::ops
