#pragma once

// What the entries of so3 and se3 share. A group is two options: its name, or else its members.

#include "ops/describe.hpp"
#include "zono/so3.hpp"

namespace zono::ops {

/// Making the group "I" takes longer than a small call does.
template <auto kSymmetryOf, class Options>
void set_group(Options& options, const std::optional<std::string>& name) {
  thread_local std::optional<std::pair<std::string, so3::Symmetry>> last;
  if (name) {
    if (!last || last->first != *name) {
      last = {*name, so3::Symmetry(*name)};
    }
    kSymmetryOf(options) = last->second;
  }
}

/// Row after row, scalar last.
template <auto kSymmetryOf, class Options>
void set_members(Options& options, const std::vector<double>& numbers) {
  std::vector<so3::Symmetry::Member> members(numbers.size() / 4);
  for (std::size_t i = 0; i < 4 * members.size(); ++i) {
    members[i / 4][i % 4] = numbers[i];
  }
  if (!members.empty()) {
    kSymmetryOf(options) = so3::Symmetry(members);
  }
}

/// `kSymmetryOf(options)` is where it goes.
template <auto kSymmetryOf, Real T, class Options>
Description<T, Options> with_group(Description<T, Options> entry, const char* name = "group",
                                   const char* members = "members") {
  return entry.option(name, set_group<kSymmetryOf, Options>)
      .option(members, set_members<kSymmetryOf, Options>);
}

/// An index takes rows of either precision.
using Rows = Either<float, double>;

/// The entries of so3's and se3's index that differ only in the type.
template <class Index>
struct IndexMethods {
  static void add(const Context& context, Index& index, const Rows& rows) {
    std::visit([&]<Real U>(const In<U>& given) { index.template add<U>(context, given); }, rows);
  }

  template <Real T>
  static void query(const Context& context, const Index& index, const Rows& q,
                    const Out<T>& distances, const Out<index_t>& indices) {
    std::visit(
        [&]<Real U>(const In<U>& rows) {
          index.template query<U>(context, rows, distances, indices);
        },
        q);
  }

  static void query_radius(const Context& context, const Index& index, const Rows& q, double radius,
                           MoreResults results) {
    const auto search = [&]<Real U>(const In<U>& rows) {
      return index.template query_radius<U>(context, rows, radius);
    };
    const auto found = std::visit(search, q);
    results.add_copy(found.distances);
    results.add_copy(found.indices);
    results.add_copy(found.starts);
  }

  static void save(const Context& context, const Index& index, MoreResults results) {
    results.add_copy(index.save(context));
  }

  static index_t size(const Index& index) { return index.size(); }
};

}  // namespace zono::ops
