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

ZONO_INLINE Surfel operator*(const Pose& pose, const Surfel& surfel) {
  return {pose * surfel.position, pose.rotation * surfel.normal};
}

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

  /// For each point of the tree. A thickness is the share of its neighbours' variance that lies
  /// along its normal.
  Vector3* normals;
  float* thicknesses;
  bool* is_kept;

  /// Points that are spread evenly, centred and scaled.
  Surfel* samples;
  int sample_count;
};

struct Scene {
  Surface source;
  Surface target;

  ZONO_INLINE double unit() const { return unit_of(*source.frame, *target.frame); }

  ZONO_INLINE const Surface& operator[](index_t side) const { return side == 0 ? source : target; }
};

/// In place of a point's number.
constexpr int kNone = -1;

/// A surface's kept points, centred and scaled.
class Scaled {
 public:
  ZONO_INLINE Scaled(const Surface& surface, double unit, const Team& team = Team::alone())
      : surface_(surface),
        team_(team),
        centre_(surface.frame->centre),
        unit_(unit),
        inverse_(1 / unit) {}

  ZONO_INLINE Vector3 scaled(const Vector3& point) const { return inverse_ * (point - centre_); }
  ZONO_INLINE Vector3 unscaled(const Vector3& position) const { return centre_ + unit_ * position; }
  ZONO_INLINE double spacing() const { return inverse_ * surface_.frame->spacing; }

  ZONO_INLINE Surfel operator[](int i) const {
    return {scaled(surface_.tree.points[i]), surface_.normals[i]};
  }

  /// The nearest within reach whose normal `suits`, or `kNone`. With `slack`, one that is nearly so
  /// will do.
  template <class Suits>
  ZONO_INLINE int nearest(const Vector3& position, double reach, const Suits& suits,
                          double slack = 0) const {
    int found = kNone;
    const auto take = [&](index_t i, double distance) {
      if (surface_.is_kept[i] && suits(surface_.normals[i])) {
        found = static_cast<int>(i);
        reach = (1 - slack) * distance;
      }
      return reach;
    };
    reach = (reach * unit_) * (reach * unit_);
    surface_.tree.search(team_, unscaled(position), reach, take);
    return found;
  }

  ZONO_INLINE int nearest(const Vector3& position, double reach, double slack = 0) const {
    return nearest(position, reach, [](const Vector3& /*normal*/) { return true; }, slack);
  }

 private:
  const Surface& surface_;
  Team team_;
  Vector3 centre_;
  double unit_;
  double inverse_;
};

/// Owns what a `Surface` points to.
struct SurfaceArrays {
  Tree tree;
  Array<Vector3, 1> normals;
  Array<float, 1> thicknesses;
  Array<bool, 1> is_kept;
  Array<Surfel, 1> samples;
};

struct PreparedScene {
  std::array<SurfaceArrays, 2> arrays;
  Array<std::array<Frame, 2>, 1> frames;  ///< Together, so that one wait reads both.
  std::array<Frame, 2> host_frames;
  Scene scene;
};

/// All but the samples. Waits for the frames, and for each try at a number of voxels.
template <class AnyBackend>
PreparedScene prepare_scene(const AnyBackend& backend, const Scan& source, const Scan& target);

template <class AnyBackend>
void spread_samples(const AnyBackend& backend, const Scene& scene);

}  // namespace zono::align
