#pragma once

// The two clouds as the search sees them: thinned, rid of stray points, centred, and of size 1.

#include "align/tree.hpp"
#include "core/math/scalars.hpp"

namespace zono::align {

constexpr int kMostPoints = 4096;
constexpr int kSourceSamples = 256;
constexpr int kTargetSamples = 512;

/// A point of a surface. Its normal has no sign.
struct Surfel {
  Vector3 position;
  Vector3 normal;
};

struct Frame {
  Vector3 centre;

  /// The root mean square distance from the centre.
  double size;

  /// The median distance to the 16th nearest point.
  double spacing;

  /// The share of the points whose neighbours fill a volume rather than a surface.
  double thick_share;

  /// The share of the points that were dropped, since their neighbours are far away.
  double sparse_share;
};

/// The length that becomes 1. It is not 0 even if all points are equal.
ZONO_INLINE double unit_of(const Frame& source, const Frame& target) {
  return greater(greater(source.size, target.size), 1e-150);
}

struct Surface {
  /// In the cloud's own place and units, as is the frame.
  TreeView tree;
  Frame* frame;

  /// For each point of the tree.
  Vector3* normals;
  bool* is_kept;

  /// Points that are spread evenly, centred and scaled.
  Surfel* samples;
  int sample_count;
};

struct Scene {
  Surface source;
  Surface target;

  ZONO_INLINE double unit() const { return unit_of(*source.frame, *target.frame); }
};

/// Owns what a `Surface` points to.
struct SurfaceArrays {
  Tree tree;
  Array<Vector3, 1> normals;
  Array<bool, 1> is_kept;
  Array<Surfel, 1> samples;
};

struct PreparedScene {
  std::array<SurfaceArrays, 2> arrays;
  Array<std::array<Frame, 2>, 1> frames;  ///< Together, so that one wait reads both.
  Scene scene;
};

template <class AnyBackend>
PreparedScene prepare_scene(const AnyBackend& backend, const Cloud& source, const Cloud& target);

}  // namespace zono::align
