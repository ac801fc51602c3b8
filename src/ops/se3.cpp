#include "ops/rotations.hpp"
#include "se3/signatures.hpp"

namespace zono::ops {
namespace {

using se3::Index, se3::Options;

so3::Symmetry& symmetry_of(Options& options) { return options.symmetry; }

template <Real T>
Description<T, Options> with_metric(Description<T, Options> entry) {
  return with_group<symmetry_of>(std::move(entry))
      .option("weight", &Options::weight)
      .option("scalar_first", &Options::scalar_first);
}

template <Real T>
void distance(const Context& context, const MaybeIn<T>& p, const MaybeIn<T>& p_matrices,
              const MaybeIn<T>& q, const MaybeIn<T>& q_matrices, const Out<T>& out,
              const Options& options) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the shapes' rule has seen one of each.
  se3::distance<T>(context, p ? *p : *p_matrices, q ? *q : *q_matrices, out, options);
}

}  // namespace

template <Real T>
void describe_se3(Table<T>& table) {
  using Methods = IndexMethods<Index<T>>;
  with_metric(add<Options>(table, "se3.distance", se3::kDistance))
      .shapes(se3::match_distance)
      .needs_no_wait()
      .forward(distance<T>);
  with_metric(add<Options>(table, "se3.Index.build", "poses(*rows) -> index()"))
      .forward([](const Context& context, const In<T>& poses, const Options& options) {
        return Index<T>(context, poses, options);
      });
  with_metric(add<Options>(table, "se3.Index.restore", "rows(n, 7) -> index()"))
      .forward([](const Context& context, const In<T>& rows, const Options& options) {
        Index<T> index(context, options);
        index.restore(context, rows);
        return index;
      });
  add(table, "se3.Index.save", "index() ->").forward(Methods::save);
  add(table, "se3.Index.size", "index() ->").forward(Methods::size);
  add(table, "se3.Index.add", "index(), poses(*rows) ->").forward(Methods::add);
  add<index_t>(table, "se3.Index.query", se3::kQuery)
      .option("k", {1, std::numeric_limits<index_t>::max()})
      .shapes(se3::match_query)
      .needs_no_wait()
      .forward(Methods::template query<T>);
  add<double>(table, "se3.Index.query_radius", "index(), q(*rows) ->")
      .option("radius")
      .forward(Methods::query_radius);
}

ZONO_DESCRIBE_BOTH(describe_se3);

}  // namespace zono::ops
