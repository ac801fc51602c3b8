#pragma once

// The passes over whole clouds.

#include "align/tree.hpp"
#include "core/call/check.hpp"

namespace zono::align {

struct Summary {
  /// The power of two that brings the greatest coordinate near 1. The rest is in that scale.
  double scale;

  Vector3 centroid;
  double size;
};

/// The check fails at coordinates that are not finite. Waits once.
template <class AnyBackend>
Summary summarise(const AnyBackend& backend, Reals coordinates, index_t count, Check check);

/// Sums over the source, where d is the distance to the nearest target point.
struct Closeness {
  /// Of exp(-d^2 / 2 sigma^2).
  double bells;

  /// Of 1 and of d^2, where d <= sigma.
  double near;
  double squares;
};

/// The pose leads from scan to scan. Waits for each million points.
template <class AnyBackend>
Closeness measure_closeness(const AnyBackend& backend, const Scan& source, const TreeView& target,
                            const Pose& pose, double sigma);

}  // namespace zono::align
