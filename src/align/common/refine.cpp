#include <bit>
#include <cmath>

#include "align/icp.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/group.hpp"

namespace zono::align {
namespace {

constexpr int kNone = -1;

/// A surface's kept points, centred and scaled.
class Scaled {
 public:
  ZONO_INLINE Scaled(const Surface& surface, double unit)
      : surface_(surface), centre_(surface.frame->centre), unit_(unit), inverse_(1 / unit) {}

  ZONO_INLINE Surfel operator[](int i) const {
    return {inverse_ * (surface_.tree.points[i] - centre_), surface_.normals[i]};
  }

  /// The nearest within reach, or `kNone`. With `slack`, one that is nearly so will do.
  ZONO_INLINE int nearest(const Vector3& position, double reach, double slack = 0) const {
    int found = kNone;
    const auto take = [&](index_t i, double distance) {
      if (surface_.is_kept[i]) {
        found = static_cast<int>(i);
        reach = (1 - slack) * distance;
      }
      return reach;
    };
    reach = (reach * unit_) * (reach * unit_);
    surface_.tree.search(centre_ + unit_ * position, reach, take);
    return found;
  }

 private:
  const Surface& surface_;
  Vector3 centre_;
  double unit_;
  double inverse_;
};

/// The target point near the centre of each cell of a grid around it.
struct MatchTable {
  static constexpr int kSide = 64;
  static constexpr int kCells = kSide * kSide * kSide;
  static constexpr double kMargin = 0.25;

  Box* bounds;
  std::int16_t* points;

  ZONO_INLINE Vector3 centre_of(int cell) const {
    const auto along = [&](int axis, int place) {
      return bounds->low[axis] + (place + 0.5) / kSide * (bounds->high[axis] - bounds->low[axis]);
    };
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

void fill(const ThisBackend& backend, const Scene& scene, const MatchTable& table) {
  constexpr double kReach = 0.45;
  constexpr double kSlack = 0.15;
  // The samples include the outermost points.
  const auto enclose = [=] ZONO_ANYWHERE(index_t) {
    Box box{};
    for (int i = 0; i < scene.target.sample_count; ++i) {
      box.include({scene.target.samples[i].position, scene.target.samples[i].position});
    }
    const Vector3 margin = MatchTable::kMargin * Vector3{1, 1, 1};
    *table.bounds = {box.low - margin, box.high + margin};
  };
  for_each(backend, "align.bounds", 1, enclose);
  const auto match = [=] ZONO_ANYWHERE(index_t cell) {
    const Scaled target(scene.target, scene.unit());
    const int point = target.nearest(table.centre_of(static_cast<int>(cell)), kReach, kSlack);
    table.points[cell] = static_cast<std::int16_t>(point);
  };
  for_each(backend, "align.table", MatchTable::kCells, match, 128);
}

/// Moves the source's samples, with matches from the table.
struct Coarse {
  static constexpr int kThreads = kSourceSamples;
  static constexpr double kGrip = 0;

  MatchTable table;

  ZONO_INLINE static Schedule schedule() { return {16, 0.2, 0.03}; }

  template <class Body>
  ZONO_INLINE void for_each_point(const Scene& scene, int first, int stride,
                                  const Body& body) const {
    for (int i = first; i < scene.source.sample_count; i += stride) {
      body(scene.source.samples[i]);
    }
  }

  ZONO_INLINE int match(const Scene& /*scene*/, const Scaled& target, const Vector3& position,
                        double width) const {
    const double reach = greater(0.15, 2 * width);
    const int point = table.at(position);
    const bool is_near =
        point != kNone && squared_norm(target[point].position - position) <= reach * reach;
    return is_near ? point : kNone;
  }
};

/// Moves all its points, with exact matches that are hardly longer than the target's spacing.
struct Fine {
  static constexpr int kThreads = 512;

  /// Planes alone would let a flat or tiny cloud slide.
  static constexpr double kGrip = 0.005;

  ZONO_INLINE static Schedule schedule() { return {12, 0.04, 0.015}; }

  template <class Body>
  ZONO_INLINE void for_each_point(const Scene& scene, int first, int stride,
                                  const Body& body) const {
    const Scaled source(scene.source, scene.unit());
    for (int i = first; i < scene.source.tree.size; i += stride) {
      if (scene.source.is_kept[i]) {
        body(source[i]);
      }
    }
  }

  ZONO_INLINE static int match(const Scene& scene, const Scaled& target, const Vector3& position,
                               double /*width*/) {
    return target.nearest(position, 0.6 * scene.target.frame->spacing / scene.unit());
  }
};

template <class Stage>
struct Iterate {
  static constexpr int kThreads = Stage::kThreads;
  using Scratch = NoScratch;

  Scene scene;
  Stage stage;
  Candidate* candidates;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Scratch& /*scratch*/) const {
    const Schedule schedule = Stage::schedule();
    const Scaled target(scene.target, scene.unit());
    Pose pose = candidates[number].pose;
    for (int step = 0; step <= schedule.steps; ++step) {
      const double width = schedule.width(step);
      Equations equations;
      stage.for_each_point(scene, group.rank(), AnyGroup::kSize, [&](const Surfel& point) {
        const Vector3 position = pose * point.position;
        if (const int match = stage.match(scene, target, position, width); match != kNone) {
          equations.add({position, pose.rotation * point.normal}, target[match], width,
                        Stage::kGrip);
        }
      });
      equations.sum_over(group);
      if (step < schedule.steps) {
        pose = equations.improve(pose);
      } else if (group.rank() == 0) {
        candidates[number] = {pose, equations.weight()};
      }
    }
  }
};

/// Takes the best candidate again and again, and each time strikes out those that are like it.
struct Shortlist {
  static constexpr int kThreads = 256;
  using Scratch = NoScratch;

  Candidate* candidates;
  int count;
  Candidate* best;
  int best_count;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int /*number*/, Scratch& /*scratch*/) const {
    constexpr double kAlikeCosine = 0.995;  // 0.1 radians
    constexpr double kAlikeShift = 0.1;
    for (int place = 0; place < best_count; ++place) {
      std::uint64_t key = 0;
      group.for_each(count, [&](int i) {
        const std::uint64_t rank = std::bit_cast<std::uint64_t>(candidates[i].merit) >> 16;
        key = greater(key, rank << 16 | (count - 1 - i));
      });
      const Candidate winner = candidates[count - 1 - (group.greatest(key) & 0xFFFF)];
      group.wait();
      group.for_each(count, [&](int i) {
        const Pose& pose = candidates[i].pose;
        if (cosine_between(pose.rotation, winner.pose.rotation) > kAlikeCosine &&
            squared_norm(pose.translation - winner.pose.translation) < kAlikeShift * kAlikeShift) {
          candidates[i].merit = 0;
        }
      });
      if (group.rank() == 0) {
        best[place] = winner;
      }
    }
  }
};

Candidates shortlist(const ThisBackend& backend, Candidates candidates, int count) {
  auto best = backend.allocate<Candidate>(count);
  for_each_group(
      backend, "align.shortlist", 1,
      Shortlist{candidates.data(), static_cast<int>(candidates.size()), best.data(), count});
  return best;
}

}  // namespace

template <class AnyBackend>
Candidate refine(const AnyBackend& backend, const Scene& scene, Candidates candidates) {
  constexpr int kFinalists = 8;
  auto bounds = backend.template allocate<Box>(1);
  auto points = backend.template allocate<std::int16_t>(MatchTable::kCells);
  const MatchTable table{bounds.data(), points.data()};
  fill(backend, scene, table);
  for_each_group(backend, "align.coarse", static_cast<int>(candidates.size()),
                 Iterate<Coarse>{scene, {table}, candidates.data()});
  Candidates finalists = shortlist(backend, std::move(candidates), kFinalists);
  for_each_group(backend, "align.fine", kFinalists, Iterate<Fine>{scene, {}, finalists.data()});
  return fetch(backend, shortlist(backend, std::move(finalists), 1).data());
}

ZONO_FOR_THIS_BACKEND(refine);

}  // namespace zono::align
