#pragma once

// Iterative closest points on the source's samples, for many candidates at once. The matches come
// from a table of the target point near the centre of each cell of a grid.

#include "align/search.hpp"

namespace zono::align::coarse {

constexpr int kSide = 64;
constexpr int kCells = kSide * kSide * kSide;

/// A cell that is further from the target has no point.
constexpr double kTableReach = 0.45;

/// The target's samples include its outermost points.
ZONO_INLINE Box bounds_of_table(const Surface& target) {
  constexpr double kMargin = 0.25;
  Box box{};
  for (int i = 0; i < target.sample_count; ++i) {
    box.include({target.samples[i].position, target.samples[i].position});
  }
  const Vector3 margin = kMargin * Vector3{1, 1, 1};
  return {box.low - margin, box.high + margin};
}

ZONO_INLINE double centre_of(const Box& bounds, int axis, int place) {
  return bounds.low[axis] + (place + 0.5) / kSide * (bounds.high[axis] - bounds.low[axis]);
}

/// One more pass at the last width gives the merit.
ZONO_INLINE Schedule schedule() { return {16, 0.2, 0.03}; }

/// How far a match may lie.
ZONO_INLINE double reach_at(double width) { return greater(0.15, 2 * width); }

struct Sums {
  NormalEquations equations;
  double weight = 0;

  ZONO_INLINE Pose step_from(const Pose& pose) const {
    // The damping leaves alone what the surfaces do not fix, such as a slide along a plane.
    const Motion motion = equations.solve(1e-3 * weight + 1e-9);
    return Pose{turn_of(motion), shift_of(motion)} * pose;
  }
};

void improve(const CpuBackend& cpu, const Scene& scene, Candidates& candidates);
void improve(const CudaBackend& gpu, const Scene& scene, Candidates& candidates);

}  // namespace zono::align::coarse
