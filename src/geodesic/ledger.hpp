#pragma once

// Where gradients are gathered. Many points add to one cell, so the cells hold integers, whose sums
// do not depend on their order.

#include "core/math/atomics.hpp"
#include "geodesic/graph.hpp"

namespace zono::geodesic {

/// The gradient of a norm, divided by its unit, for moves that are stretched to physical
/// proportions. `form` is the symmetric S for which a change dA changes the loss by tr(S dA).
template <class Axes>
struct NormGradient {
  Symmetric<double, Axes::kMost> form{};
  Position<Axes> tilt{};
  double current = 0;

  /// Adds the gradient of `factor` a^T form b.
  ZONO_INLINE void add_product(const Medium& medium, double factor, const Position<Axes>& a,
                               const Position<Axes>& b) {
    each_in_triangle<Axes::kMost>([&](int i, int j) {
      form(i, j) +=
          factor / 2 * medium.stretch[i] * medium.stretch[j] * (a[i] * b[j] + a[j] * b[i]);
    });
  }

  /// Likewise of `factor` times the radius of a move.
  ZONO_INLINE void add_radius(const Medium& medium, double factor, const Norm<Axes>& norm,
                              const Position<Axes>& move) {
    if (const double radius = norm.radius(move); radius > 0) {
      add_product(medium, factor / (2 * radius), move, move);
    }
  }

  ZONO_INLINE void add_tilt(const Medium& medium, double factor, const Position<Axes>& move) {
    each<Axes::kMost>([&](int axis) { tilt[axis] += factor * medium.stretch[axis] * move[axis]; });
  }

  ZONO_INLINE void add_time(const Medium& medium, double factor, const Norm<Axes>& norm,
                            const Position<Axes>& move) {
    add_radius(medium, factor, norm, move);
    add_tilt(medium, -factor, move);
  }
};

/// What one count of a cell stands for, and its inverse.
struct Resolution {
  double step;
  double inverse;
};

struct Ledger {
  Medium medium;

  /// By medium.
  const Resolution* resolutions;

  /// By medium, entry and point; null if they are not wanted. A cost has one entry, the trace of
  /// the form. Else they are the form, the tilt, the current, and for each term the gradient of its
  /// weight over its squared length.
  std::uint64_t* norms;
  int entries;

  /// By problem and source, or null.
  std::uint64_t* starts;

  /// By problem and slot: the gradient of the values of the pass that is next.
  std::uint64_t* values;

  ZONO_INLINE static int first_of_terms(int d) { return d * (d + 3) / 2 + 1; }

  ZONO_INLINE const Resolution& resolution(index_t problem) const {
    return resolutions[medium.is_shared ? 0 : problem];
  }

  ZONO_INLINE void add(std::uint64_t& cell, index_t problem, double amount) const {
    constexpr double kMost = 0x1p61;
    if (std::abs(amount) > 0) {
      const double count =
          std::rint(lesser(greater(amount * resolution(problem).inverse, -kMost), kMost));
      atomic_add(cell, static_cast<std::uint64_t>(static_cast<std::int64_t>(count)));
    }
  }

  ZONO_INLINE double read(std::uint64_t cell, index_t problem) const {
    return static_cast<double>(static_cast<std::int64_t>(cell)) * resolution(problem).step;
  }

  ZONO_INLINE std::uint64_t& cell(index_t problem, index_t index, int entry) const {
    return norms[((medium.is_shared ? 0 : problem) * entries + entry) * medium.grid.points() +
                 index];
  }

  template <class Axes>
  ZONO_INLINE void add_norm(const Axes& axes, index_t problem, index_t index,
                            const NormGradient<Axes>& gradient) const {
    if (norms == nullptr) {
      return;
    }
    if (medium.is_diagonal()) {
      double trace = 0;
      axes.each([&](int axis) { trace += gradient.form(axis, axis); });
      add(cell(problem, index, 0), problem, trace);
      return;
    }
    const int triangle = axes() * (axes() + 1) / 2;
    each<kTriangle<Axes::kMost>>([&](int entry) {
      if (entry < triangle) {
        add(cell(problem, index, entry), problem, gradient.form.entries[entry]);
      }
    });
    axes.each([&](int axis) {
      add(cell(problem, index, triangle + axis), problem, gradient.tilt[axis]);
    });
    add(cell(problem, index, triangle + axes()), problem, gradient.current);
  }

  /// Adds the gradient of `factor` times the time of a move in the norm of a point.
  template <class Axes>
  [[gnu::noinline]] ZONO_HOST_DEVICE void add_time(Axes axes, index_t problem, index_t index,
                                                   double factor, Position<Axes> move) const {
    NormGradient<Axes> gradient;
    gradient.add_time(medium, factor, medium.norm(axes, problem, index), move);
    add_norm(axes, problem, index, gradient);
  }
};

/// The caller's gradients, for each medium of the whole batch. Null if they are not wanted.
struct MediumGradients {
  RealOutput metric;
  double* drift;
};

/// Adds to the gradients of the metric and the current what the ledger holds of the norms.
template <class AnyBackend>
void pull_back_norms(const AnyBackend& backend, const Ledger& ledger, const Region& region,
                     index_t media, const MediumGradients& gradients);

}  // namespace zono::geodesic
