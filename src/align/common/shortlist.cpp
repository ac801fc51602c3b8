// Iterative closest points on a few samples, for many candidates at once.

#include <bit>
#include <cmath>

#include "align/search.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/group.hpp"

namespace zono::align {
namespace {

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
struct Iterate {
  static constexpr int kThreads = kSourceSamples;
  using Scratch = NoScratch;

  struct MatchSums {
    NormalEquations equations;
    double weight = 0;
  };

  Scene scene;
  MatchTable table;
  Candidate* candidates;

  ZONO_INLINE void add_match(const Scaled& target, const Surfel& moved, double width,
                             MatchSums& sums) const {
    const double reach = greater(0.15, 2 * width);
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

  /// One more pass at the last width gives the merit.
  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Scratch& /*scratch*/) const {
    const Schedule schedule{16, 0.2, 0.03};
    const Scaled target(scene.target, scene.unit());
    Pose pose = candidates[number].pose;
    for (int step = 0; step <= schedule.steps; ++step) {
      const double width = schedule.width(step);
      MatchSums sums;
      group.for_each(scene.source.sample_count, [&](int i) {
        add_match(target, pose * scene.source.samples[i], width, sums);
      });
      sums = sum_over(group, sums);
      if (step < schedule.steps) {
        // The damping leaves alone what the surfaces do not fix, such as a slide along a plane.
        const Motion motion = sums.equations.solve(1e-3 * sums.weight + 1e-9);
        pose = Pose{turn_of(motion), shift_of(motion)} * pose;
      } else if (group.rank() == 0) {
        candidates[number] = {pose, sums.weight};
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

}  // namespace

template <class AnyBackend>
Candidates narrow_down(const AnyBackend& backend, const Scene& scene, Candidates candidates) {
  constexpr int kFinalists = 8;
  auto bounds = backend.template allocate<Box>(1);
  auto points = backend.template allocate<std::int16_t>(MatchTable::kCells);
  const MatchTable table{bounds.data(), points.data()};
  fill(backend, scene, table);
  const auto count = static_cast<int>(candidates.size());
  for_each_group(backend, "align.coarse", count, Iterate{scene, table, candidates.data()});
  auto best = backend.template allocate<Candidate>(kFinalists);
  for_each_group(backend, "align.shortlist", 1,
                 Shortlist{candidates.data(), count, best.data(), kFinalists});
  return best;
}

ZONO_FOR_THIS_BACKEND(narrow_down);

}  // namespace zono::align
