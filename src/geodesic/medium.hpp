#pragma once

// What fronts move through: the caller's metric, current and walls, and the norm that they give to
// each point.

#include <cmath>
#include <limits>

#include "core/call/any_width.hpp"
#include "core/math/ldl.hpp"
#include "geodesic/grid.hpp"
#include "voronoi/reduction.hpp"

namespace zono::geodesic {

constexpr double kUnreached = std::numeric_limits<double>::infinity();

template <int d>
ZONO_INLINE Vector<double, d> operator*(const Symmetric<double, d>& matrix,
                                        const Vector<double, d>& vector) {
  Vector<double, d> product{};
  each<d, d>([&](int i, int j) { product[i] += matrix(i, j) * vector[j]; });
  return product;
}

/// The time of a move v in index units is `unit` (sqrt(v^T form v) - tilt . v).
///
/// |v - T w| = T in the metric M is the quadratic k T^2 + 2 T w . M v = |v|^2 with k = 1 - |w|^2.
/// Its positive root has the form (k M + M w (M w)^T) / k^2 and the tilt M w / k (Zermelo 1931).
template <class Axes>
struct Norm {
  double unit;
  Symmetric<double, Axes::kMost> form;
  Position<Axes> tilt;

  /// |w|
  double current;

  /// In `unit`s, and without the tilt.
  ZONO_INLINE double radius(const Position<Axes>& move) const {
    return std::sqrt(greater(dot(move, form * move), 0.0));
  }

  ZONO_INLINE double time(const Position<Axes>& move) const {
    return unit * (radius(move) - dot(tilt, move));
  }
};

template <class Axes>
ZONO_INLINE double trace_of(const Norm<Axes>& norm) {
  double sum = 0;
  each<Axes::kMost>([&](int axis) { sum += norm.form(axis, axis); });
  return sum;
}

/// The inverse of the form.
template <class Axes>
ZONO_INLINE Symmetric<double, Axes::kMost> dual_of(const Axes& axes, const Norm<Axes>& norm) {
  auto form = norm.form;
  each<Axes::kMost>([&](int axis) { form(axis, axis) += axis < axes() ? 0 : 1; });
  return inverse_of(form);
}

/// How far along each axis a move of radius 1 can go.
template <class Axes>
ZONO_INLINE Position<Axes> spans_of(const Axes& axes, const Norm<Axes>& norm) {
  const auto dual = dual_of(axes, norm);
  Position<Axes> spans{};
  axes.each([&](int axis) { spans[axis] = std::sqrt(dual(axis, axis)); });
  return spans;
}

/// Where an argument keeps the entries of a point. A stride is 0 where all share them.
struct Strides {
  index_t problem = 0;
  index_t point = 0;

  ZONO_INLINE index_t operator()(index_t of_problem, index_t index) const {
    return of_problem * problem + index * point;
  }
};

/// A point's arguments as they were given, scaled so that the metric is near 1.
template <class Axes>
struct Local {
  /// The metric is its square times `metric`, and the current is `drift` divided by it.
  double scale;
  Symmetric<double, Axes::kMost> metric;
  Position<Axes> drift;
};

/// Problems are counted from the first of those in progress.
struct Medium {
  TiledGrid<> grid{};
  index_t first_problem = 0;

  /// Whether all problems have the same metric, current and walls.
  bool is_shared = true;

  /// The greatest spacing, and each as a share of it.
  double spacing = 1;
  Position<> stretch{};

  Reals metric{};
  Strides metric_strides{};
  bool is_cost = true;

  const double* drift = nullptr;
  Strides drift_strides{};

  const bool* walls = nullptr;
  Strides wall_strides{};

  /// If not null, the points where it is infinite are walls too.
  Reals distance{};

  Check not_a_number{};
  Check not_symmetric{};
  Check not_positive{};
  Check out_of_range{};
  Check bad_drift{};
  Check too_strong{};

  /// Whether each point's terms are the axes.
  ZONO_INLINE bool is_diagonal() const { return is_cost && drift == nullptr; }

  /// Whether each problem is known to have one norm for all points.
  bool is_uniform() const {
    return metric_strides.point == 0 && drift_strides.point == 0 && walls == nullptr;
  }

  ZONO_INLINE bool may_have_walls() const {
    return is_cost || walls != nullptr || !distance.is_null();
  }

  ZONO_INLINE bool is_wall(index_t problem, index_t index) const {
    problem += first_problem;
    return (walls != nullptr && walls[wall_strides(problem, index)]) ||
           (is_cost && metric[metric_strides(problem, index)] == kUnreached) ||
           (!distance.is_null() && distance[index] == kUnreached);
  }

  ZONO_INLINE Medium without_distance() const {
    Medium medium = *this;
    medium.distance = {};
    return medium;
  }

  /// The number by which errors know a point's metric.
  ZONO_INLINE index_t item(index_t problem, index_t index) const {
    return (metric_strides.problem == 0 ? 0 : (first_problem + problem) * grid.points()) + index;
  }

  template <class Axes>
  ZONO_INLINE Local<Axes> local(const Axes& axes, index_t problem, index_t index) const {
    constexpr int d = Axes::kMost;
    Local<Axes> here{1, Symmetric<double, d>::identity(), {}};
    const index_t first = metric_strides(first_problem + problem, index);
    if (is_cost) {
      here.scale = metric[first];
    } else {
      metric.visit([&](const auto* entries) {
        here.metric = voronoi::symmetric_part<d>([&](int i, int j) {
          return i < axes() && j < axes() ? entries[first + i * axes() + j] : 0;
        });
      });
      const int half_exponent = voronoi::exponent_of(here.metric) / 2;
      here.scale = voronoi::power_of_two(half_exponent);
      each_in_triangle<d>([&](int i, int j) {
        const double padding = i == j ? 1 : 0;
        here.metric(i, j) =
            i < axes() ? here.metric(i, j) * voronoi::power_of_two(-2 * half_exponent) : padding;
      });
    }
    if (drift != nullptr) {
      const double* current = drift + drift_strides(first_problem + problem, index);
      axes.each([&](int axis) { here.drift[axis] = current[axis] * here.scale; });
    }
    return here;
  }

  template <class Axes>
  ZONO_INLINE Norm<Axes> norm(const Local<Axes>& here) const {
    constexpr int d = Axes::kMost;
    Norm<Axes> result{spacing * here.scale, here.metric, {}, 0};
    if (drift != nullptr) {
      const Position<Axes> pull = here.metric * here.drift;
      const double squared = dot(pull, here.drift);
      const double gain = 1 / (1 - squared);
      each_in_triangle<d>([&](int i, int j) {
        result.form(i, j) = (here.metric(i, j) + pull[i] * pull[j] * gain) * gain;
      });
      each<d>([&](int axis) { result.tilt[axis] = pull[axis] * gain * stretch[axis]; });
      result.current = std::sqrt(greater(squared, 0.0));
    }
    each_in_triangle<d>([&](int i, int j) { result.form(i, j) *= stretch[i] * stretch[j]; });
    return result;
  }

  /// Of a point that is no wall.
  template <class Axes>
  ZONO_INLINE Norm<Axes> norm(const Axes& axes, index_t problem, index_t index) const {
    return norm(local(axes, problem, index));
  }

  /// The same for a point that nothing has checked yet. A wall or a bad point gets a norm whose
  /// unit is infinite.
  template <class Axes>
  ZONO_INLINE Norm<Axes> checked_norm(const Axes& axes, index_t problem, index_t index) const {
    if (!is_wall(problem, index)) {
      if (const Local<Axes> here = local(axes, problem, index);
          is_metric_sound(axes, problem, index, here) && is_drift_sound(axes, problem, index, here))
          [[likely]] {
        return norm(here);
      }
    }
    return impassable<Axes>();
  }

  ZONO_INLINE double cost(index_t problem, index_t index) const {
    return metric[metric_strides(first_problem + problem, index)];
  }

  template <class Axes>
  ZONO_INLINE double cost_or_trace(const Axes& axes, index_t problem, index_t index) const {
    const index_t first = metric_strides(first_problem + problem, index);
    double sum = metric[first];
    if (!is_cost) {
      axes.each_but_last([&](int axis) { sum += metric[first + (axis + 1) * (axes() + 1)]; });
    }
    return sum;
  }

  /// Infinite for a wall or a bad point.
  ZONO_INLINE double checked_cost(index_t problem, index_t index) const {
    if (is_wall(problem, index)) {
      return kUnreached;
    }
    const double given = cost(problem, index);
    if (given > 0) [[likely]] {
      return given;
    }
    if (std::isnan(given)) {
      not_a_number.fail(metric_strides(first_problem + problem, index));
    }
    not_positive.fail(item(problem, index));
    return kUnreached;
  }

  template <class Axes>
  ZONO_INLINE static Norm<Axes> impassable() {
    return {kUnreached, Symmetric<double, Axes::kMost>::identity(), {}, 0};
  }

 private:
  template <class Axes>
  ZONO_INLINE bool is_nearly_symmetric(const Axes& axes, index_t first) const {
    bool is_near = true;
    metric.visit([&](const auto* entries) {
      // Axes that the grid lacks repeat the first entry on the diagonal.
      is_near = voronoi::is_nearly_symmetric<Axes::kMost>([&](int i, int j) {
        const bool exists = i < axes() && j < axes();
        const index_t entry = first + (exists ? i * axes() + j : 0);
        return exists || i == j ? entries[entry] : 0;
      });
    });
    return is_near;
  }

  template <class Axes>
  ZONO_INLINE bool is_metric_sound(const Axes& axes, index_t problem, index_t index,
                                   const Local<Axes>& here) const {
    if (is_cost) {
      return here.scale > 0 || checked_cost(problem, index) != kUnreached;
    }
    const index_t first = metric_strides(first_problem + problem, index);
    if (!is_nearly_symmetric(axes, first)) [[unlikely]] {
      not_symmetric.fail(item(problem, index));
    }
    if (!voronoi::is_definite(here.metric)) [[unlikely]] {
      ZONO_NO_UNROLL
      for (index_t entry = first; entry < first + axes() * axes(); ++entry) {
        if (!std::isfinite(metric[entry])) {
          not_a_number.fail(entry);
        }
      }
      not_positive.fail(item(problem, index));
      return false;
    }
    return true;
  }

  template <class Axes>
  ZONO_INLINE bool is_drift_sound(const Axes& axes, index_t problem, index_t index,
                                  const Local<Axes>& here) const {
    if (drift != nullptr && !(dot(here.drift, here.metric * here.drift) < 1)) [[unlikely]] {
      const index_t start = drift_strides(first_problem + problem, index);
      ZONO_NO_UNROLL
      for (index_t entry = start; entry < start + axes(); ++entry) {
        if (!std::isfinite(drift[entry])) {
          bad_drift.fail(entry);
        }
      }
      too_strong.fail((is_shared ? 0 : (first_problem + problem) * grid.points()) + index);
      return false;
    }
    return true;
  }
};

}  // namespace zono::geodesic
