#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "zono/array.hpp"
#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Shortest distances and paths on a grid of 2 to 6 axes.
///
/// A `metric` of shape (*grid, d, d) gives a step v the length sqrt(v^T metric v). One of shape
/// (*grid) is a cost per unit length, and infinity there is a wall. It is not read on walls.
///
/// Both functions throw `std::invalid_argument` if a shape is wrong, a number is NaN, a matrix is
/// not symmetric (see voronoi.hpp) or a point lies outside the grid, and
/// `NotPositiveDefiniteError`, with the flat index of the point, for a matrix that is not positive
/// definite or a cost that is not positive.
namespace zono::geodesic {

constexpr int kMinDimension = 2;
constexpr int kMaxDimension = 6;

struct Options {
  /// The distance between neighbouring points: one number, or one for each axis.
  std::vector<double> spacing = {1};

  /// In the grid's shape. No path touches the closed unit cube of a point where this is true.
  std::optional<AnyView<const bool>> walls{};

  /// When each source starts: one number, or one each. By default 0. A source that another front
  /// reaches earlier changes nothing.
  std::optional<AnyView<const double>> source_values{};
};

/// Writes to `out`, in the grid's shape, each point's distance from the nearest of `sources`, which
/// holds (s, d) indices. It is infinite on walls and behind them. No source may lie on a wall.
template <Real T>
ZONO_API void distance(const Context& context, const AnyView<const T>& metric,
                       const AnyView<const std::int64_t>& sources, const AnyView<T>& out,
                       const Options& options = {});

/// Path i is the rows of `points` from `starts[i]` up to `starts[i + 1]`.
template <Real T>
struct Paths {
  Array<T, 2> points;
  std::vector<index_t> starts;
};

/// Follows `distance` down from each of `tips`, (t, d), and across equal values by the fewest
/// steps, to a point from which those lead to no lower one.
/// Points are in index units, at most 1 apart on each axis, and never round to a point of infinite
/// distance. A tip that does has an empty path.
template <Real T>
ZONO_API Paths<T> paths(const Context& context, const AnyView<const T>& distance,
                        const AnyView<const T>& metric, const AnyView<const double>& tips,
                        const std::vector<double>& spacing = {1});

}  // namespace zono::geodesic
