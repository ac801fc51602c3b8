// From the gradients of the norms and their terms to those of the metric and the current.

#include "geodesic/ledger.hpp"

#include "geodesic/common/decomposition.hpp"
#include "geodesic/common/slots.hpp"

namespace zono::geodesic {
namespace {

/// Of the point among those of all media.
template <class Axes>
ZONO_INLINE index_t item_of(const TiledGrid<Axes>& grid, const Medium& medium, const Site& site) {
  return (medium.is_shared ? 0 : (medium.first_problem + site.problem) * grid.points()) +
         grid.index_of(site.point);
}

/// The metric is c^2 I, and the unit c times the spacing.
struct PullBackCost {
  static constexpr index_t kRun = kThisIsGpu ? 1 : 1024;

  Ledger ledger;
  RealOutput d_metric;
  index_t points;

  ZONO_INLINE void operator()(index_t run) const {
    const Medium& medium = ledger.medium;
    const index_t runs = ceil_div(points, kRun);
    const index_t problem = run < runs ? 0 : run / runs;
    const index_t first = (run - problem * runs) * kRun;
    const std::uint64_t* cells = &ledger.cell(problem, 0, 0);
    const index_t first_item = medium.is_shared ? 0 : (medium.first_problem + problem) * points;
    for (index_t index = first; index < lesser(first + kRun, points); ++index) {
      const index_t item = first_item + index;
      d_metric.store(item,
                     d_metric[item] + 2 * medium.spacing * ledger.read(cells[index], problem));
    }
  }
};

template <int d>
struct PullBackMetric {
  using Axes = SmallSize<d, true>;

  Ledger ledger;
  MediumGradients gradients;
  const voronoi::Atlas<d>* atlas;

  ZONO_INLINE void operator()(const TiledGrid<Axes>& grid, const Site& site) const {
    const Medium& medium = ledger.medium;
    const Norm<Axes> norm = norm_or_impassable(grid, medium, site.problem, site.point);
    const Symmetric<double, d> dual = inverse_of(norm.form);
    const voronoi::Solution<d> solution = voronoi::solve(*atlas, dual);
    const auto offsets = stencil(*atlas, solution);
    if (norm.unit == kUnreached) {
      return;
    }
    const index_t index = grid.index_of(site.point);
    const auto entry = [&](int number) {
      return ledger.read(ledger.cell(site.problem, index, number), site.problem);
    };
    std::array<double, voronoi::kSlots<d>> of_weights;
    for (int term = 0; term < voronoi::kSlots<d>; ++term) {
      Position<Axes> move;
      each<d>([&](int axis) { move[axis] = offsets[term * d + axis]; });
      of_weights[term] = entry(Ledger::first_of_terms(d) + term) * dot(move, norm.form * move);
    }
    // The inverse D of the form A changes by -D dA D.
    Matrix<double, d> stretched;
    each<d, d>([&](int i, int j) { stretched(i, j) = medium.stretch[i] * dual(i, j); });
    const Symmetric<double, d> of_dual = pull_back(solution, of_weights);
    NormGradient<Axes> of_norm;
    each_in_triangle<d>([&](int i, int j) {
      of_norm.form(i, j) = entry(Symmetric<double, d>::place(i, j)) -
                           dot(stretched.row(i), of_dual * stretched.row(j));
    });
    each<d>([&](int axis) { of_norm.tilt[axis] = entry(kTriangle<d> + axis); });
    of_norm.current = entry(kTriangle<d> + d);
    deliver(of_norm, medium.local(grid.axes, site.problem, index), item_of(grid, medium, site));
  }

  /// With g = m w and k = 1 - w . g, the form is m / k + g g^T / k^2, the tilt g / k, and the
  /// current sqrt(1 - k).
  ZONO_INLINE void deliver(const NormGradient<Axes>& of_norm, const Local<Axes>& here,
                           index_t item) const {
    const Medium& medium = ledger.medium;
    const Position<Axes>& w = here.drift;
    const Position<Axes> g = here.metric * w;
    const double squared = dot(w, g);
    const double gain = 1 / (1 - squared);
    const Position<Axes> formed = of_norm.form * g;
    const Position<Axes> of_g = (2 * gain * gain) * formed + gain * of_norm.tilt;
    double trace = 0;
    each<d, d>([&](int i, int j) { trace += of_norm.form(i, j) * here.metric(i, j); });
    const double of_k = -gain * gain * (trace + 2 * gain * dot(g, formed) + dot(of_norm.tilt, g)) -
                        (squared > 0 ? of_norm.current / (2 * std::sqrt(squared)) : 0);
    const auto of_metric = [&](int i, int j) {
      return gain * of_norm.form(i, j) + (of_g[i] * w[j] + of_g[j] * w[i]) / 2 - of_k * w[i] * w[j];
    };
    const RealOutput& out = gradients.metric;
    if (!out.is_null() && medium.is_cost) {
      double sum = 0;
      each<d>([&](int axis) { sum += of_metric(axis, axis); });
      out.store(item, out[item] + 2 * medium.spacing * sum);
    } else if (!out.is_null()) {
      each<d, d>([&](int i, int j) {
        const index_t place = (item * d + i) * d + j;
        out.store(place, out[place] + medium.spacing / here.scale * of_metric(i, j));
      });
    }
    if (gradients.drift != nullptr) {
      const Position<Axes> of_w = here.metric * of_g - (2 * of_k) * g;
      each<d>([&](int axis) {
        gradients.drift[item * d + axis] += medium.spacing * here.scale * (here.scale * of_w[axis]);
      });
    }
  }
};

}  // namespace

template <class AnyBackend>
void pull_back_norms(const AnyBackend& backend, const Ledger& ledger, const Region& region,
                     index_t media, const MediumGradients& gradients) {
  if (ledger.medium.is_diagonal()) {
    const index_t points = ledger.medium.grid.points();
    for_each(backend, "geodesic.d_cost", media * ceil_div(points, PullBackCost::kRun),
             PullBackCost{ledger, gradients.metric, points}, 2 * PullBackCost::kRun);
    return;
  }
  with_atlas(backend, ledger.medium.grid,
             [&]<int d>(const auto& grid, const voronoi::Atlas<d>* atlas) {
               for_each_slot(backend, "geodesic.d_metric", grid, region, media,
                             PullBackMetric<d>{ledger, gradients, atlas}, 8 * d * d * d);
             });
}

ZONO_FOR_THIS_BACKEND(pull_back_norms);

}  // namespace zono::geodesic
