#pragma once

// Steps on many matches, which groups share. The host never waits between them.

#include "align/search.hpp"
#include "core/parallel/group.hpp"
#include "core/parallel/search_teams.hpp"

namespace zono::align {

struct MatchSums {
  NormalEquations equations;

  /// Of the halves of the normals' differences.
  Stiffness noise{};

  double weight = 0;
  double squares = 0;
  double merit = 0;

  /// `gap` leads from the moved source point to its match, and `grip` is how much its whole length
  /// weighs beside its part along the normal.
  ZONO_INLINE void add(const Vector3& lever, const NormalPair& normals, const Vector3& gap,
                       double width, double share, double grip) {
    const double residual = dot(normals.mean, gap);
    const double own = share * bell(residual * residual, width);
    equations.add(slopes_of(lever, normals.mean), residual, own);
    add_square(noise, slopes_of(lever, normals.half), own);
    weight += own;
    squares += own * residual * residual;
    merit += own;
    if (grip > 0) {
      equations.add(slopes_of(lever, {1, 0, 0}), gap[0], grip * own);
      equations.add(slopes_of(lever, {0, 1, 0}), gap[1], grip * own);
      equations.add(slopes_of(lever, {0, 0, 1}), gap[2], grip * own);
      merit += grip * bell(squared_norm(gap), width);
    }
  }

  /// The step, without the modes that are weaker than `least` for each unit of weight.
  ZONO_INLINE Motion step(double least) const {
    constexpr double kDamping = 1e-5;
    if (!(weight > 0)) {
      return {};
    }
    Stiffness firm;
    each_in_triangle<kFreedoms>([&](int i, int j) {
      firm(i, j) = (equations.matrix(i, j) - noise(i, j)) / weight - (i == j ? least : 0);
    });
    Stiffness factors = firm;
    return least == 0 || factorise_ldl(factors) ? equations.solve(kDamping * weight)
                                                : step_among(modes_of(firm));
  }

 private:
  /// The modes of no positive value are held, by a stiffness far above that of any match.
  ZONO_INLINE Motion step_among(const Eigenpairs<double, kFreedoms>& modes) const {
    constexpr double kHold = 1e6;
    NormalEquations held = equations;
    each<kFreedoms>([&](int k) {
      held.add(modes.vectors.row(k), 0, modes.values[k] > 0 ? 0 : kHold * weight);
    });
    return held.solve(0);
  }
};

/// A candidate on its way.
struct Descent {
  Pose pose;
  bool has_ended;

  /// Those of its last matches.
  MatchSums sums;
};

/// Levers start at the source's centre and count in its size, so that turns and shifts compare.
ZONO_INLINE double lever_gain(const Scene& scene) {
  return lesser(scene.unit() / greater(scene.source.frame->size, 1e-150), 1e3);
}

/// A stage has `match(team, i, descent)`, and for a match `add(i, match, descent, sums)`. Finding
/// takes few registers and many threads, and adding the reverse, so each is a loop of its own.
template <class Stage>
struct FindMatches {
  Stage stage;
  int points;
  const Descent* descents;
  int* matches;

  ZONO_INLINE void operator()(const Team& team) const {
    const auto item = static_cast<int>(team.item());
    if (const Descent& descent = descents[item / points]; !descent.has_ended) {
      matches[item] = stage.match(team, item % points, descent);
    }
  }
};

template <class Stage>
struct SumMatches {
  static constexpr int kThreads = 128;
  using Scratch = NoScratch;

  FindMatches<Stage> found;
  int parts;
  MatchSums* sums;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Scratch& /*scratch*/) const {
    const Descent& descent = found.descents[number / parts];
    if (descent.has_ended) {
      return;
    }
    const int first = number % parts * kThreads;
    const int* const matches = found.matches + number / parts * found.points;
    MatchSums own;
    group.for_each(lesser(kThreads, found.points - first), [&](int i) {
      if (const int match = matches[first + i]; match != kNone) {
        found.stage.add(first + i, match, descent, own);
      }
    });
    if (own = sum_over(group, own); group.rank() == 0) {
      sums[number] = own;
    }
  }
};

struct TakeStep {
  static constexpr int kThreads = 128;
  using Scratch = NoScratch;

  Scene scene;
  int parts;
  const MatchSums* sums;
  Descent* descents;

  /// See `MatchSums::step`.
  double least_stiffness;

  /// A shorter step is the last.
  double tolerance;

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Scratch& /*scratch*/) const {
    using Entries = Vector<double, sizeof(MatchSums) / sizeof(double)>;
    Descent& descent = descents[number];
    if (descent.has_ended) {
      return;
    }
    Entries own{};
    group.for_each(parts,
                   [&](int i) { own = own + std::bit_cast<Entries>(sums[number * parts + i]); });
    const auto total = std::bit_cast<MatchSums>(sum_over(group, own));
    if (group.rank() == 0) {
      const Motion step = total.step(least_stiffness);
      const Pose pose = {turn_of(step, lever_gain(scene)) * descent.pose.rotation,
                         descent.pose.translation + shift_of(step)};
      descent = {pose, squared_norm(step) < tolerance * tolerance, total};
    }
  }
};

template <class Stage>
void take_step(const ThisBackend& backend, const Scene& scene, const Stage& stage, int points,
               Array<Descent, 1>& descents, double least_stiffness, double tolerance) {
  const int parts = ceil_div(points, SumMatches<Stage>::kThreads);
  const auto count = static_cast<int>(descents.size());
  auto sums = backend.allocate<MatchSums>(index_t{count} * parts);
  auto matches = backend.allocate<int>(index_t{count} * points);
  const FindMatches<Stage> find{stage, points, descents.data(), matches.data()};
  for_each_search(backend, "align.matches", matches.size(), find, 256);
  for_each_group(backend, "align.sums", count * parts, SumMatches<Stage>{find, parts, sums.data()});
  for_each_group(backend, "align.step", count,
                 TakeStep{scene, parts, sums.data(), descents.data(), least_stiffness, tolerance});
}

/// Planes, spheres and pipes stay below this, and all that can be trusted lies well above.
constexpr double kLeastStiffness = 0.002;

}  // namespace zono::align
