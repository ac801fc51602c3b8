#include "align/passes.hpp"

#include <algorithm>
#include <cmath>

#include "core/parallel/reduce.hpp"
#include "core/parallel/search_teams.hpp"

namespace zono::align {

template <class AnyBackend>
Summary summarise(const AnyBackend& backend, Reals coordinates, index_t count, Check check) {
  auto storage = zeros<Summary>(backend, 1);
  Summary* const summary = storage.data();
  const auto magnitude = [=] ZONO_ANYWHERE(index_t i, int) {
    const bool is_finite = std::isfinite(coordinates[i]);
    if (!is_finite) {
      check.fail(i);
    }
    return Sums{is_finite ? std::abs(coordinates[i]) : 0, 0};
  };
  const auto set_scale = [=] ZONO_ANYWHERE(int, const Sums& greatest) {
    summary->scale = greatest[0] > 0 ? std::ldexp(1.0, -ilogb(greater(greatest[0], 0x1p-1022))) : 1;
  };
  ColumnSums of_all(backend, 3 * count, 1);
  sum_columns(backend, "align.magnitude", of_all, magnitude, set_scale, Greatest());

  const auto points = static_cast<double>(count);
  const auto coordinate = [=] ZONO_ANYWHERE(index_t i, int axis) {
    return Sums{summary->scale * coordinates[3 * i + axis], 0};
  };
  const auto set_centroid = [=]
      ZONO_ANYWHERE(int axis, const Sums& sums) { summary->centroid[axis] = sums[0] / points; };
  ColumnSums by_axis(backend, count, 3);
  sum_columns(backend, "align.centroid", by_axis, coordinate, set_centroid);

  const auto square = [=] ZONO_ANYWHERE(index_t i, int) {
    return Sums{squared_norm(Scan{coordinates, count, summary->scale}[i] - summary->centroid), 0};
  };
  const auto set_size = [=]
      ZONO_ANYWHERE(int, const Sums& sums) { summary->size = std::sqrt(sums[0] / points); };
  ColumnSums by_point(backend, count, 1);
  sum_columns(backend, "align.size", by_point, square, set_size);
  return fetch(backend, summary);
}

template <class AnyBackend>
Closeness measure_closeness(const AnyBackend& backend, const Scan& source, const TreeView& target,
                            const Pose& pose, double sigma) {
  // Beyond 10 sigmas a point adds less than 1e-21, so the search ends there.
  const double bound = 100 * sigma * sigma;
  const double exponent = -0.5 / (sigma * sigma);
  // In batches, between which a long call can be interrupted.
  constexpr index_t kBatch = 1 << 20;
  auto squares = backend.template allocate<double>(std::min(source.size, kBatch));
  auto sums = backend.template allocate<std::array<Sums, 2>>(1);
  Closeness total{};
  for (index_t first = 0; first < source.size; first += kBatch) {
    const index_t count = std::min(source.size - first, kBatch);
    const auto search = [=, out = squares.data()] ZONO_ANYWHERE(const Team& team) {
      double least = bound;
      target.search(team, pose * source[first + team.item()], bound,
                    [&](index_t, double distance) { return least = distance; });
      out[team.item()] = least;
    };
    for_each_search(backend, "align.score", count, search, 256);
    const auto terms = [=, all = squares.data()] ZONO_ANYWHERE(index_t i, int column) {
      if (column == 0) {
        return Sums{all[i] < bound ? std::exp(exponent * all[i]) : 0, 0};
      }
      return all[i] <= sigma * sigma ? Sums{1, all[i]} : Sums{};
    };
    ColumnSums table(backend, count, 2);
    sum_columns(backend, "align.sum", table, terms,
                [out = sums.data()]
                ZONO_ANYWHERE(int column, const Sums& part) { (*out)[column] = part; });
    const auto [bells, near] = fetch(backend, sums.data());
    total = {total.bells + bells[0], total.near + near[0], total.squares + near[1]};
  }
  return total;
}

ZONO_FOR_THIS_BACKEND(summarise);
ZONO_FOR_THIS_BACKEND(measure_closeness);

}  // namespace zono::align
