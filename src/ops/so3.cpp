#include "ops/describe.hpp"
#include "so3/signatures.hpp"

namespace zono::ops {
namespace {

using so3::Index, so3::Options;

/// Making the group "I" takes longer than a small call does.
void set_group(Options& options, const std::optional<std::string>& name) {
  thread_local std::optional<std::pair<std::string, so3::Symmetry>> last;
  if (name) {
    if (!last || last->first != *name) {
      last = {*name, so3::Symmetry(*name)};
    }
    options.convention.symmetry = last->second;
  }
}

/// Of a group without a name, row after row, scalar last.
void set_members(Options& options, const std::vector<double>& numbers) {
  std::vector<so3::Symmetry::Member> members(numbers.size() / 4);
  for (std::size_t i = 0; i < 4 * members.size(); ++i) {
    members[i / 4][i % 4] = numbers[i];
  }
  if (!members.empty()) {
    options.convention.symmetry = so3::Symmetry(members);
  }
}

void set_side(Options& options, so3::Side side) { options.convention.symmetry_side = side; }

void set_scalar_first(Options& options, bool is_first) {
  options.convention.scalar_first = is_first;
}

template <Real T>
Description<T, Options> with_convention(Description<T, Options> entry) {
  return entry.option("group", set_group)
      .option("members", set_members)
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

/// An index takes rows of either precision.
using Rows = Either<float, double>;

template <Real T>
void add_rows(const Context& context, Index<T>& index, const Rows& rotations) {
  std::visit([&]<Real U>(const In<U>& rows) { index.template add<U>(context, rows); }, rotations);
}

template <Real T>
void query(const Context& context, const Index<T>& index, const Rows& q, const Out<T>& distances,
           const Out<index_t>& indices) {
  std::visit([&]<Real U>(
                 const In<U>& rows) { index.template query<U>(context, rows, distances, indices); },
             q);
}

template <Real T>
void query_radius(const Context& context, const Index<T>& index, const Rows& q, double radius,
                  MoreResults results) {
  const so3::Neighbours<T> found = std::visit(
      [&]<Real U>(const In<U>& rows) {
        return index.template query_radius<U>(context, rows, radius);
      },
      q);
  results.add_copy(found.distances);
  results.add_copy(found.indices);
  results.add_copy(found.starts);
}

template <Real T>
void describe_index(Table<T>& table) {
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
  add(table, "Index.save", "index() ->")
      .forward([](const Context& context, const Index<T>& index, MoreResults results) {
        results.add_copy(index.save(context));
      });
  add(table, "Index.size", "index() ->").forward([](const Index<T>& index) {
    return index.size();
  });
  add(table, "Index.add", "index(), rotations(*rows) ->").forward(add_rows<T>);
  add<index_t>(table, "Index.query", so3::kQuery)
      .option("k", {1, std::numeric_limits<index_t>::max()})
      .shapes(so3::match_query)
      .needs_no_wait()
      .forward(query<T>);
  add<double>(table, "Index.query_radius", so3::kQueryRadius)
      .option("radius")
      .forward(query_radius<T>);
}

}  // namespace

template <Real T>
void describe_so3(Table<T>& table) {
  describe_distances(table);
  describe_index(table);
}

ZONO_DESCRIBE_BOTH(describe_so3);

}  // namespace zono::ops
