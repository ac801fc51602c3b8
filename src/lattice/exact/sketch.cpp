#include "lattice/exact/sketch.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace zono::lattice::exact {
namespace {

/// Gram-Schmidt, twice over. An axis that the earlier ones span becomes zero.
void orthonormalise(std::vector<Sketch>& columns) {
  const auto dot = [&](int a, int b) {
    double sum = 0;
    for (const Sketch& column : columns) {
      sum += column[a] * column[b];
    }
    return sum;
  };
  for (int axis = 0; axis < kSketchAxes; ++axis) {
    const double before = dot(axis, axis);
    for (int step = 0; step < 2 * axis; ++step) {
      const double share = dot(axis, step % axis);
      for (Sketch& column : columns) {
        column[axis] -= share * column[step % axis];
      }
    }
    const double after = dot(axis, axis);
    const double scale = after > std::max(1e-20 * before, 1e-100) ? 1 / std::sqrt(after) : 0;
    for (Sketch& column : columns) {
      column[axis] *= scale;
    }
  }
}

std::vector<Sketch> sketches_of(std::span<const double> sample, SketchPlan& plan) {
  const auto dimension = static_cast<int>(plan.columns.size());
  const Projection project{plan.columns.data(), dimension, {}};
  std::vector<Sketch> sketches(sample.size() / dimension);
  plan.centre = {};
  for (std::size_t row = 0; row < sketches.size(); ++row) {
    sketches[row] = project(&sample[row * dimension], 1);
    each<kSketchAxes>([&](int axis) {
      plan.centre[axis] += sketches[row][axis] / static_cast<double>(sketches.size());
    });
  }
  for (Sketch& sketch : sketches) {
    each<kSketchAxes>([&](int axis) { sketch[axis] -= plan.centre[axis]; });
  }
  return sketches;
}

/// Subspace iteration. Any orthonormal axes give true bounds, so it need not converge.
void find_principal_axes(std::span<const double> sample, SketchPlan& plan) {
  constexpr int kIterations = 4;
  const std::size_t dimension = plan.columns.size();
  for (std::size_t i = 0; i < dimension; ++i) {
    each<kSketchAxes>(
        [&](int axis) { plan.columns[i][axis] = sample[(axis + 1) * dimension + i] - sample[i]; });
  }
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    const std::vector<Sketch> sketches = sketches_of(sample, plan);
    std::ranges::fill(plan.columns, Sketch());
    for (std::size_t row = 0; row < sketches.size(); ++row) {
      for (std::size_t i = 0; i < dimension; ++i) {
        const double coordinate = sample[row * dimension + i] - sample[i];
        each<kSketchAxes>(
            [&](int axis) { plan.columns[i][axis] += coordinate * sketches[row][axis]; });
      }
    }
    orthonormalise(plan.columns);
  }
}

/// Each bit halves the cells along the axis on which their width costs most. A box that is wider by
/// w shortens the square of a gap g by 2 g w, and the gaps that decide are about the points'
/// deviation along that axis, up to the filter's reach.
MortonCurve curve_through(const std::vector<Sketch>& sketches, int most_bits) {
  constexpr double kReach = 5;
  constexpr double kLeastCost = 0.25;
  MortonCurve curve{};
  Sketch costs{};
  for (int axis = 0; axis < kSketchAxes; ++axis) {
    std::vector<double> along(sketches.size());
    std::ranges::transform(sketches, along.begin(), [=](const Sketch& s) { return s[axis]; });
    std::ranges::sort(along);
    // The sample misses the outermost points.
    const double margin = std::max((along.back() - along.front()) / 8, 1e-3);
    const double deviation = (along[along.size() * 5 / 6] - along[along.size() / 6]) / 2;
    curve.lower[axis] = along.front() - margin;
    curve.cells_per_sigma[axis] = 1 / (10 * margin);
    costs[axis] = 10 * margin * std::clamp(deviation, 0.5, kReach);
  }
  for (; curve.bits < most_bits && std::ranges::max(costs) > kLeastCost; ++curve.bits) {
    const auto halved = std::ranges::max_element(costs) - costs.begin();
    each<kSketchAxes>([&](int axis) { curve.masks[axis] *= 2; });
    curve.masks[halved] += 1;
    curve.last_cell[halved] = 2 * curve.last_cell[halved] + 1;
    curve.cells_per_sigma[halved] *= 2;
    costs[halved] /= 2;
  }
  return curve;
}

}  // namespace

SketchPlan plan_sketches(std::span<const double> sample, int dimension, int most_bits) {
  SketchPlan plan{.columns = std::vector<Sketch>(dimension), .centre = {}, .curve = {}};
  if (dimension > kSketchAxes) {
    find_principal_axes(sample, plan);
  } else {
    for (int axis = 0; axis < dimension; ++axis) {
      plan.columns[axis][axis] = 1;
    }
  }
  plan.curve = curve_through(sketches_of(sample, plan), most_bits);
  return plan;
}

}  // namespace zono::lattice::exact
