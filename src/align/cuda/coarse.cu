// The coarse steps on the GPU. A thread searches the tree for each cell, and a block takes a
// candidate.

#include <cmath>

#include "align/coarse.hpp"
#include "core/parallel/group.hpp"

namespace zono::align::coarse {
namespace {

struct MatchTable {
  Box* bounds;
  std::int16_t* points;

  ZONO_INLINE Vector3 centre_of(int cell) const {
    const auto along = [&](int axis, int place) { return coarse::centre_of(*bounds, axis, place); };
    return {along(0, cell / kSide / kSide), along(1, cell / kSide % kSide), along(2, cell % kSide)};
  }

  ZONO_INLINE int at(const Vector3& position) const {
    int cell = 0;
    each<3>([&](int axis) {
      const double share =
          (position[axis] - bounds->low[axis]) / (bounds->high[axis] - bounds->low[axis]);
      cell = cell * kSide + static_cast<int>(lesser(greater(share * kSide, 0.0), kSide - 1.0));
    });
    return points[cell];
  }
};

void fill(const CudaBackend& gpu, const Scene& scene, const MatchTable& table) {
  constexpr double kSlack = 0.15;
  const auto enclose = [=] __device__(index_t) { *table.bounds = bounds_of_table(scene.target); };
  for_each(gpu, "align.bounds", 1, enclose);
  const auto match = [=] __device__(index_t cell) {
    const Scaled target(scene.target, scene.unit());
    const int point = target.nearest(table.centre_of(static_cast<int>(cell)), kTableReach, kSlack);
    table.points[cell] = static_cast<std::int16_t>(point);
  };
  for_each(gpu, "align.table", kCells, match, 128);
}

/// Moves the source's samples, with matches from the table.
struct Iterate {
  static constexpr int kThreads = kSourceSamples;
  using Scratch = NoScratch;

  Scene scene;
  MatchTable table;
  Candidate* candidates;

  ZONO_INLINE void add_match(const Scaled& target, const Surfel& moved, double width,
                             Sums& sums) const {
    const double reach = reach_at(width);
    const int point = table.at(moved.position);
    if (point == kNone) {
      return;
    }
    const Surfel match = target[point];
    const Vector3 gap = match.position - moved.position;
    if (squared_norm(gap) <= reach * reach &&
        std::abs(dot(moved.normal, match.normal)) > kLeastCosine) {
      const double residual = dot(match.normal, gap);
      const double weight = bell(residual * residual, width);
      sums.equations.add(slopes_of(moved.position, match.normal), residual, weight);
      sums.weight += weight;
    }
  }

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Scratch& /*scratch*/) const {
    const Schedule schedule = coarse::schedule();
    const Scaled target(scene.target, scene.unit());
    Pose pose = candidates[number].pose;
    for (int step = 0; step <= schedule.steps; ++step) {
      const double width = schedule.width(step);
      Sums sums;
      group.for_each(scene.source.sample_count, [&](int i) {
        add_match(target, pose * scene.source.samples[i], width, sums);
      });
      sums = sum_over(group, sums);
      if (step < schedule.steps) {
        pose = sums.step_from(pose);
      } else if (group.rank() == 0) {
        candidates[number] = {pose, sums.weight};
      }
    }
  }
};

}  // namespace

void improve(const CudaBackend& gpu, const Scene& scene, Candidates& candidates) {
  auto bounds = gpu.allocate<Box>(1);
  auto points = gpu.allocate<std::int16_t>(kCells);
  const MatchTable table{bounds.data(), points.data()};
  fill(gpu, scene, table);
  for_each_group(gpu, "align.coarse", static_cast<int>(candidates.size()),
                 Iterate{scene, table, candidates.data()});
}

}  // namespace zono::align::coarse
