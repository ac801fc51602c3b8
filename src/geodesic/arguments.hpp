#pragma once

// What the front ends share: which axes of an argument mean what, and reading it.

#include "core/call/call.hpp"
#include "core/call/match.hpp"
#include "geodesic/sources.hpp"
#include "voronoi/refusal.hpp"

namespace zono::geodesic {

/// The problems of a call.
struct Extents {
  Shape batch;
  Shape grid;
  bool is_cost = true;

  index_t dimension() const { return std::ssize(grid); }
  Shape metric_item() const { return is_cost ? Shape() : Shape(2, dimension()); }

  /// From the metric, for `points` of `d` coordinates.
  static Extents of_points(const char* points, Shape batch, index_t d, const Shape& metric);

  /// From an array whose last `spatial_ndim` axes are the grid.
  static Extents of_field(const char* name, const Shape& shape, std::optional<int> spatial_ndim,
                          const Shape& metric);

  /// Whether an argument is `tail`, after no batch axes or all of them.
  bool fits(const Shape& shape, const Shape& tail) const;
  void require_fit(const char* name, const Shape& shape, const Shape& tail) const;

  /// Checks all else that makes the medium.
  void require_medium(const std::vector<double>& spacing, const std::vector<bool>& periodic,
                      const GivenShape& walls, const GivenShape& drift) const;

  /// Tells whether there is nothing to do, and refuses `points` that are said to lie in no grid.
  bool is_empty(const char* points, index_t count) const;
};

/// Checks the order and the limit.
void require_options(const Options& options);

/// The shapes of the two operands that stand for sources, of which null leaves out both.
std::array<GivenShape, 2> shapes_of_sources(const Sources* sources);

/// Gives the medium its grid, and its spacing.
Medium lay_out_medium(const Context& context, const Extents& extents,
                      const std::vector<double>& spacing, const std::vector<bool>& periodic);

template <Element E>
struct Broadcast {
  Input<E> input;
  Strides strides;
};

/// Reads an argument that has an `item` for each point of `grid` in each problem. What all problems
/// or all points share, by its shape or by strides of 0, is read once.
template <class AnyBackend, Element E>
Broadcast<E> read_broadcast(Call<AnyBackend>& call, const char* name, const AnyView<const E>& view,
                            const Shape& batch, const Shape& grid, const Shape& item,
                            const char* rule) {
  const Shape whole = joined(joined(batch, grid), item);
  const int missing = static_cast<int>(whole.size()) - view.rank();
  const auto is_shared = [&](int first, int count) {
    bool shared = true;
    for (int axis = std::max(first - missing, 0); axis < first + count - missing; ++axis) {
      shared &= view.extent(axis) == 1 || (view.extent(axis) > 1 && view.strides()[axis] == 0);
    }
    return shared;
  };
  const auto batch_rank = static_cast<int>(batch.size());
  const bool problems_share = is_shared(0, batch_rank);
  const bool points_share = problems_share && is_shared(batch_rank, static_cast<int>(grid.size()));
  const Shape kept = joined(joined(problems_share ? Shape(batch.size(), 1) : batch,
                                   points_share ? Shape(grid.size(), 1) : grid),
                            item);
  Shape shape = view.shape();
  for (int axis = 0; axis < view.rank(); ++axis) {
    shape[axis] = std::min(shape[axis], kept[missing + axis]);
  }
  const index_t point = points_share ? 0 : product(item);
  return {
      call.input(name, AnyView<const E>(view.data(), shape, view.strides()), Layout(kept), rule),
      {problems_share ? 0 : point * product(grid), point}};
}

template <class AnyBackend, Real T>
void read_metric(Call<AnyBackend>& call, const Extents& extents, const AnyView<const T>& metric,
                 Medium& medium) {
  const auto [input, strides] =
      read_broadcast(call, "metric", metric, extents.batch, extents.grid, extents.metric_item(),
                     extents.is_cost ? "a cost must be positive" : "must be finite");
  const Shape grid = metric.rank() == 0 ? Shape() : extents.grid;
  const Shape points = joined(strides.problem != 0 ? extents.batch : Shape(), grid);
  medium.metric = input.data;
  medium.metric_strides = strides;
  medium.not_a_number = input.check;
  medium.not_symmetric =
      call.check([=](index_t index) { voronoi::throw_asymmetric("metric", points, index); });
  medium.not_positive = call.check([=, is_cost = extents.is_cost](index_t index) {
    if (is_cost) {
      throw NotPositiveDefiniteError(
          name_element("metric", points, index) + " is a cost, and must be positive", index);
    }
    voronoi::throw_indefinite("metric", points, index);
  });
}

/// Reads the walls and the current, once the medium has its metric.
template <class AnyBackend>
void read_rest(Call<AnyBackend>& call, const Extents& extents,
               const std::optional<AnyView<const bool>>& walls,
               const std::optional<AnyView<const double>>& drift, Medium& medium) {
  if (walls) {
    const auto given = read_broadcast(call, "walls", *walls, extents.batch, extents.grid, {}, "");
    medium.walls = given.input.data;
    medium.wall_strides = given.strides;
  }
  if (drift) {
    const auto given = read_broadcast(call, "drift", *drift, extents.batch, extents.grid,
                                      {extents.dimension()}, "must be finite");
    medium.drift = given.input.data;
    medium.drift_strides = given.strides;
    medium.bad_drift = given.input.check;
  }
  medium.is_shared = medium.metric_strides.problem == 0 && medium.wall_strides.problem == 0 &&
                     medium.drift_strides.problem == 0;
  const Shape all = joined(extents.batch, extents.grid);
  medium.too_strong = call.check([points = medium.is_shared ? extents.grid : all](index_t index) {
    throw_invalid(name_element("the drift at ", points, index),
                  " is too strong: its length in the metric must be below 1");
  });
  medium.out_of_range =
      call.check([points = medium.metric_strides.problem == 0 ? extents.grid : all](index_t index) {
        throw_invalid(name_element("metric", points, index),
                      " is out of range with this spacing: it is too ill-conditioned, or its steps "
                      "are too short for their type");
      });
}

/// Without values, and without the check on walls.
template <class AnyBackend>
SourceList read_sources(Call<AnyBackend>& call, const Extents& extents, const Sources& sources) {
  SourceList list;
  const auto read = [&]<class E>(const AnyView<const E>& view) {
    const Input<E> input = call.input("sources", view, Layout(view.shape()), "must be in the grid");
    list.outside = input.check;
    if constexpr (std::is_same_v<E, bool>) {
      list.count = product(extents.grid);
      list.mask = input.data;
    } else {
      list.count = view.extent(-2);
      std::get<const E*&>(std::tie(list.positions, list.indices)) = input.data;
    }
  };
  std::visit(read, sources);
  return list;
}

template <class AnyBackend>
Check check_overflow(Call<AnyBackend>& call, const Shape& results) {
  return call.check([results](index_t index) {
    throw_invalid(name_element("the distance at ", results, index), " overflows its type");
  });
}

}  // namespace zono::geodesic
