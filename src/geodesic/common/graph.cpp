// From a metric to the terms of each point.

#include "geodesic/graph.hpp"

#include <algorithm>
#include <cmath>

#include "core/math/ldl.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/group.hpp"
#include "geodesic/walls.hpp"
#include "voronoi/solve.hpp"

namespace zono::geodesic {
namespace {

/// A `Graph` of either precision, to write to.
struct Target {
  int terms;
  Ends* ends;
  RealOutput rates;
  Reach* reaches;

  /// Rates below its inverse count as 0. This leaves the solvers room for their sums.
  double greatest_rate;

  const double* fixed_values;
};

/// Writes the terms of one slot.
template <class Axes>
class TermWriter {
 public:
  ZONO_INLINE TermWriter(const TiledGrid<Axes>& grid, const Terrain& terrain, const Target& target,
                         Slot slot)
      : grid_(grid),
        terrain_(terrain),
        target_(target),
        slot_(slot),
        point_(grid.point_at(slot)),
        is_wall_(terrain.is_wall[slot]),
        is_free_(!is_wall_ &&
                 (target.fixed_values == nullptr || target.fixed_values[slot] == kUnreached)) {}

  ZONO_INLINE bool is_wall() const { return is_wall_; }
  ZONO_INLINE index_t index() const { return grid_.index_of(point_); }

  ZONO_INLINE void write(int term, double rate, const Point& offset) {
    if (rate > target_.greatest_rate) {
      terrain_.out_of_range.fail(index());
    }
    Ends ends{{kNoSlot, kNoSlot}};
    if (is_free_ && rate * target_.greatest_rate > 1 && rate <= target_.greatest_rate) {
      ends = {{end_of(offset), end_of(moved({}, offset, -1))}};
    }
    const bool is_used = (ends.slots[0] & ends.slots[1]) != kNoSlot;
    const index_t place = place_of_term(slot_, term, target_.terms);
    target_.ends[place] = ends;
    target_.rates.store(place, is_used ? rate : 0);
    if (is_used) {
      extend_reach(offset);
    }
  }

  ZONO_INLINE void finish() const {
    Reach& shared = target_.reaches[slot_ >> kTileBits];
    grid_.axes.each([&](int axis) { raise_together(shared.along[axis], reach_.along[axis]); });
    raise_together(shared.axes, reach_.axes);
  }

 private:
  ZONO_INLINE Slot end_of(const Point& offset) const {
    const Point end = moved(point_, offset);
    if (!grid_.contains(end) ||
        (terrain_.may_have_walls && touches_wall(grid_, terrain_.is_wall, point_, offset))) {
      return kNoSlot;
    }
    return grid_.slot_of(end);
  }

  ZONO_INLINE void extend_reach(const Point& offset) {
    std::uint32_t axes = 0;
    grid_.axes.each([&](int axis) {
      reach_.along[axis] = greater<std::uint32_t>(reach_.along[axis], std::abs(offset[axis]));
      axes += offset[axis] != 0 ? 1 : 0;
    });
    reach_.axes = greater(reach_.axes, axes);
  }

  const TiledGrid<Axes>& grid_;
  const Terrain& terrain_;
  const Target& target_;
  Slot slot_;
  Point point_;
  bool is_wall_;
  bool is_free_;
  Reach reach_{};
};

/// A matrix's entries have been checked by the time that steps along the axes are needed.
ZONO_INLINE double cost_along(const Terrain& terrain, index_t index, int axis) {
  if (!terrain.is_cost) {
    const int d = terrain.grid.axes();
    return std::sqrt(terrain.metric[(index * d + axis) * d + axis]);
  }
  const double cost = terrain.metric[index];
  if (!(cost > 0)) {
    (std::isnan(cost) ? terrain.not_a_number : terrain.not_positive).fail(index);
    return 1;
  }
  return cost;
}

struct AxisTerms {
  Terrain terrain;
  Target target;

  ZONO_INLINE void operator()(index_t slot) const {
    TermWriter writer(terrain.grid, terrain, target, static_cast<Slot>(slot));
    ZONO_NO_UNROLL
    for (int term = 0; term < target.terms; ++term) {
      Point offset{};
      each<kMaxDimension>([&](int axis) { offset[axis] = axis == term ? 1 : 0; });
      const double cost = writer.is_wall() ? kUnreached : cost_along(terrain, writer.index(), term);
      writer.write(term, 1 / (cost * terrain.spacing[term]), offset);
    }
    writer.finish();
  }
};

template <int d>
struct MetricTerms {
  /// A term that makes up less than this share of the matrix in every direction is only rounding.
  static constexpr double kLeastShare = 1e-13;

  Terrain terrain;
  Target target;
  const voronoi::Atlas<d>* atlas;

  /// The greatest spacing, and each as a share of it.
  double unit;
  std::array<double, d> stretch;

  /// The metric for steps in index units, divided by `length` squared.
  struct Scaled {
    Symmetric<double, d> matrix;
    double length;
  };

  ZONO_INLINE void operator()(index_t slot) const {
    const auto grid = terrain.grid.exactly<d>();
    TermWriter writer(grid, terrain, target, static_cast<Slot>(slot));
    const Scaled metric = writer.is_wall() ? unusable() : read(writer.index());
    const voronoi::Solution<d> solution = voronoi::solve(*atlas, inverse_of(metric.matrix));
    if (solution.verdict != voronoi::Verdict::kSolved) {
      terrain.out_of_range.fail(writer.index());
    }
    const auto offsets = stencil(*atlas, solution);
    const double inverse_length = 1 / metric.length;
    const auto write = [&](int term) {
      Point offset{};
      each<d>([&](int axis) { offset[axis] = offsets[term * d + axis]; });
      const double weight = solution.weights[term];
      const bool counts = weight * squared_length(metric.matrix, offset) > kLeastShare;
      writer.write(term, counts ? std::sqrt(weight) * inverse_length : 0, offset);
    };
    // A few terms stay in registers. Many would take too long to compile.
    if constexpr (d <= 3) {
      each<voronoi::kSlots<d>>(write);
    } else {
      for (int term = 0; term < voronoi::kSlots<d>; ++term) {
        write(term);
      }
    }
    writer.finish();
  }

  ZONO_INLINE static Scaled unusable() { return {Symmetric<double, d>::identity(), kUnreached}; }

  ZONO_INLINE static double squared_length(const Symmetric<double, d>& matrix,
                                           const Point& offset) {
    double sum = 0;
    each_in_triangle<d>(
        [&](int i, int j) { sum += (i == j ? 1 : 2) * matrix(i, j) * offset[i] * offset[j]; });
    return sum;
  }

  ZONO_INLINE Scaled read(index_t index) const {
    const index_t first = index * d * d;
    Symmetric<double, d> matrix;
    terrain.metric.visit([&](const auto* entries) {
      const auto entry = [&](int i, int j) { return entries[first + i * d + j]; };
      matrix = voronoi::symmetric_part<d>(entry);
      if (!voronoi::is_nearly_symmetric<d>(entry)) [[unlikely]] {
        terrain.not_symmetric.fail(index);
      }
    });
    const int half_exponent = voronoi::exponent_of(matrix) / 2;
    const double scale = voronoi::power_of_two(-2 * half_exponent);
    each_in_triangle<d>([&](int i, int j) { matrix(i, j) *= scale; });
    if (!voronoi::is_definite(matrix)) [[unlikely]] {
      for (index_t entry = first; entry < first + d * d; ++entry) {
        if (!std::isfinite(terrain.metric[entry])) {
          terrain.not_a_number.fail(entry);
        }
      }
      terrain.not_positive.fail(index);
      return unusable();
    }
    each_in_triangle<d>([&](int i, int j) { matrix(i, j) *= stretch[i] * stretch[j]; });
    return {matrix, unit * voronoi::power_of_two(half_exponent)};
  }
};

template <int d = kMinDimension>
void write_metric_terms(const ThisBackend& backend, const Terrain& terrain, const Target& target) {
  if (terrain.grid.axes() == d) {
    const double unit = std::ranges::max(terrain.spacing);
    MetricTerms<d> terms{terrain, target, backend.constant(voronoi::atlas<d>()), unit, {}};
    for (int axis = 0; axis < d; ++axis) {
      terms.stretch[axis] = terrain.spacing[axis] / unit;
    }
    for_each(backend, "geodesic.terms", terrain.grid.slots(), terms, 4 * d * d * d);
  } else if constexpr (d < kMaxDimension) {
    write_metric_terms<d + 1>(backend, terrain, target);
  }
}

}  // namespace

template <class AnyBackend, Real T>
Graph<T> build_graph(const AnyBackend& backend, const Terrain& terrain, Scheme scheme,
                     const double* fixed_values) {
  const TiledGrid<>& grid = terrain.grid;
  const bool is_along_axes = terrain.is_cost || scheme == Scheme::kAxisSteps;
  const int terms = is_along_axes ? grid.axes() : voronoi::num_weights(grid.axes());
  backend.require_capacity(static_cast<double>(grid.slots()) * terms * (sizeof(Ends) + sizeof(T)));
  Graph<T> graph{.grid = grid,
                 .scheme = scheme,
                 .terms = terms,
                 .ends = backend.template allocate<Ends>(grid.slots() * terms),
                 .rates = backend.template allocate<T>(grid.slots() * terms),
                 .reaches = zeros<Reach>(backend, grid.tile_count())};
  const Target target{.terms = terms,
                      .ends = graph.ends.data(),
                      .rates = graph.rates.data(),
                      .reaches = graph.reaches.data(),
                      .greatest_rate = std::numeric_limits<T>::max() / 256,
                      .fixed_values = fixed_values};
  if (is_along_axes) {
    for_each(backend, "geodesic.axis_terms", grid.slots(), AxisTerms{terrain, target}, 16);
  } else {
    write_metric_terms(backend, terrain, target);
  }
  return graph;
}

ZONO_FOR_THIS_BACKEND_AND_REALS(build_graph);

}  // namespace zono::geodesic
