#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "zono/array.hpp"
#include "zono/context.hpp"
#include "zono/types.hpp"
#include "zono/view.hpp"

/// Shortest distances and paths on a grid of 2 to 6 axes.
///
/// A `metric` of shape (*grid, d, d) gives a step v the length sqrt(v^T metric v). One of shape
/// (*grid) is a cost per unit length, and infinity there is a wall. It is not read on walls. Where
/// another argument gives the grid, it may be one cost, of no axes.
///
/// The functions throw `std::invalid_argument` if a shape is wrong, a number is NaN, a matrix is
/// not symmetric (see voronoi.hpp), a current is too strong or a point lies outside the grid, and
/// `NotPositiveDefiniteError`, with the flat index of the point, for a matrix that is not positive
/// definite or a cost that is not positive. They wait for a GPU several times, since they iterate.
/// A call gives the same bits on every run on one device.
namespace zono::geodesic {

constexpr int kMinDimension = 2;
constexpr int kMaxDimension = 6;

/// Positions (..., s, d) in index units, or a mask (..., *grid) of points. The leading axes are the
/// batch: the metric and the arrays among the options have none of them, or all, broadcast.
using Sources =
    std::variant<AnyView<const std::int64_t>, AnyView<const double>, AnyView<const bool>>;

struct Options {
  /// The distance between neighbouring points: one number, or one for each axis.
  std::vector<double> spacing = {1};

  /// In the grid's shape. No path touches the closed unit cube of a point where this is true.
  std::optional<AnyView<const bool>> walls{};

  /// When each source starts: one number, or one each. By default 0. A source that another front
  /// reaches earlier changes nothing, and one of infinite value is absent.
  std::optional<AnyView<const double>> source_values{};

  /// Of accuracy: 1 or 2.
  int order = 2;

  /// One flag, or one for each axis. Such an axis of n points has positions in [0, n).
  std::vector<bool> periodic = {false};

  /// A current w, (*grid, d) or (d), in units of `spacing` per unit of distance. A move v away from
  /// the source takes the time T with |v - T w| = T in the metric, so |w| must be below 1.
  std::optional<AnyView<const double>> drift{};

  /// Distances above it become infinite, and take no time.
  double limit = std::numeric_limits<double>::infinity();

  /// Positions (..., t, d). The results then have the shape (..., t), and hold the field there.
  std::optional<AnyView<const double>> at{};

  /// How many last axes of a mask or a level are the grid; by default all.
  std::optional<int> spatial_ndim{};

  /// Receives, in the shape of the distance, the source whose front arrives first: its row, or its
  /// flat index in a mask's grid, or -1.
  std::optional<AnyView<std::int64_t>> nearest{};
};

struct Recording;

/// The fronts of a forward call. Passing it on, with the same arguments, spares the backward call
/// from finding them again. Dropping it frees the memory.
struct Tape {
  std::shared_ptr<const Recording> recording;
};

/// Writes to `out`, (..., *grid), each point's distance from the nearest of `sources`. It is
/// infinite on walls and behind them. No source may round to a wall. Fills `tape` if one is given.
template <Real T>
ZONO_API void distance(const Context& context, const AnyView<const T>& metric,
                       const Sources& sources, const AnyView<T>& out, const Options& options = {},
                       Tape* tape = nullptr);

/// Each that is wanted has the shape of its argument.
template <Real T>
struct Gradients {
  std::optional<AnyView<T>> metric{};
  std::optional<AnyView<double>> source_values{};
  std::optional<AnyView<double>> drift{};
  std::optional<AnyView<double>> at{};
};

/// Pulls `grad`, the gradient of `distance`'s result, back to its arguments. It is not read where
/// that result is infinite.
template <Real T>
ZONO_API void distance_backward(const Context& context, const AnyView<const T>& grad,
                                const AnyView<const T>& metric, const Sources& sources,
                                const Gradients<T>& gradients, const Options& options = {},
                                const Tape& tape = {});

template <Real T>
struct Extension {
  /// In the level's shape. They are interpolated on the zero set.
  AnyView<const T> values;

  /// Receives them as the shortest paths carry them, and 0 where the distance is infinite.
  AnyView<T> out;
};

/// Writes to `out` the distance to the zero set of `level`, (..., *grid), with the level's sign.
/// Of the options, `source_values`, `drift`, `at` and `nearest` must be left out.
template <Real T>
ZONO_API void signed_distance(const Context& context, const AnyView<const T>& level,
                              const AnyView<const T>& metric, const AnyView<T>& out,
                              const Options& options = {},
                              const std::optional<Extension<T>>& extension = {});

/// Path i is the rows of `points` from `starts[i]` up to `starts[i + 1]`.
template <Real T>
struct Paths {
  Array<T, 2> points;
  std::vector<index_t> starts;
};

/// What `distance` was given, without batch axes.
struct PathOptions {
  /// With them each path ends exactly on one, or else the call throws `std::invalid_argument`.
  std::optional<Sources> sources{};

  /// Paths are not wrapped, and end on an image of their source.
  std::vector<bool> periodic = {false};

  std::optional<AnyView<const double>> drift{};
};

/// Follows `distance` down from each of `tips`, (t, d), and across equal values by the fewest
/// steps, to a point from which those lead to no lower one. It reads only what lies along the way.
/// Points are in index units, at most 1 apart on each axis, and never round to a point of infinite
/// distance. A tip that does has an empty path.
template <Real T>
ZONO_API Paths<T> paths(const Context& context, const AnyView<const T>& distance,
                        const AnyView<const T>& metric, const AnyView<const double>& tips,
                        const std::vector<double>& spacing = {1}, const PathOptions& options = {});

}  // namespace zono::geodesic
