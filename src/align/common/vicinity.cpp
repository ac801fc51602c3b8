#include "align/vicinity.hpp"

#include "align/common/voxels.hpp"
#include "align/scene.hpp"
#include "core/math/search.hpp"

namespace zono::align {
namespace {

/// Where a point of the source may end up.
struct Ball {
  Vector3 centre;
  double squared_radius;
};

}  // namespace

template <class AnyBackend>
Array<Vector3, 1> vicinity(const AnyBackend& backend, const Scan& source, const Pose& guess,
                           const TreeView& target) {
  constexpr int kFinestLevel = 12;
  constexpr double kReach = 0.4;
  constexpr index_t kLandmarks = 512;
  const Bulk bulk = bulk_of(backend, source);
  auto landmarks = backend.template allocate<Ball>(kLandmarks);
  const index_t count = lesser(source.size, kLandmarks);
  const auto place = [=, out = landmarks.data()] ZONO_ANYWHERE(index_t i) {
    const Vector3 point = source[picked_row(i % count, source.size, count)];
    // A turn moves far points far, and they lie far apart too.
    const double lever = greater(bulk.radius * bulk.radius, squared_norm(point - bulk.centre));
    out[i] = {guess * point, kReach * kReach * lever};
  };
  for_each(backend, "align.landmarks", kLandmarks, place, 8);

  const int level = lesser(target.depth, kFinestLevel);
  const index_t nodes = index_t{1} << level;
  const auto size_if_near = [=, all = landmarks.data()] ZONO_ANYWHERE(index_t node) {
    constexpr int kAtOnce = 8;
    const Box box = target.boxes[nodes + node];
    bool is_near = false;
    for (const Ball* balls = all; balls < all + kLandmarks && !is_near; balls += kAtOnce) {
      each<kAtOnce>(
          [&](int k) { is_near |= box.squared_gap(balls[k].centre) <= balls[k].squared_radius; });
    }
    return is_near ? target.start_of(level, node + 1) - target.start_of(level, node) : 0;
  };
  const auto starts = lay_out(backend, "align.vicinity", nodes, size_if_near, 4 * kLandmarks);
  const index_t near = total_of(backend, starts);

  const index_t among = near > 0 ? near : target.size;
  auto rows = backend.template allocate<Vector3>(lesser(among, kRowsPerVoxel * kMostPoints));
  const auto pick = [=, before = starts.data(), kept = rows.size(), out = rows.data()]
      ZONO_ANYWHERE(index_t i) {
        index_t row = picked_row(i, among, kept);
        if (near > 0) {
          const index_t node =
              partition_point(0, nodes, [&](index_t k) { return before[k + 1] <= row; });
          row += target.start_of(level, node) - before[node];
        }
        out[i] = target.points[row];
      };
  for_each(backend, "align.rows", rows.size(), pick, 32);
  return rows;
}

ZONO_FOR_THIS_BACKEND(vicinity);

}  // namespace zono::align
