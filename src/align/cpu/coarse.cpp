// The coarse steps on the host. No cell searches: each target point offers itself to the rows of
// cells within its reach. Lanes run over those cells, and then over the source's samples.

#include "align/coarse.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <memory>

#include "align/cpu/surfel_rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "align/cpu/coarse.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace zono::align::coarse::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "align/cpu/samples_inl.hpp"

/// A cell holds the leading bits of a squared distance and then its point, so the least is the
/// nearest.
class MatchTable {
 public:
  MatchTable(const CpuBackend& cpu, const Scene& scene)
      : bounds_(bounds_of_table(scene.target)), cells_(cpu.allocate<std::int32_t>(kCells)) {
    const Scaled target(scene.target, scene.unit());
    for (int point = 0; point < scene.target.tree.size; ++point) {
      if (scene.target.is_kept[point]) {
        target_.set(point, target[point]);
      }
    }
    each<3, kSide>([&](int axis, int place) {
      centres_[axis][place] = static_cast<float>(centre_of(bounds_, axis, place));
    });
    cpu.parallel_for(kSide, 1, [&](index_t x, index_t /*end*/) HWY_ATTR {
      fill_plane(scene.target, static_cast<int>(x));
    });
  }

  /// The positions and normals of the matches. A cell without one gives the first point, which is
  /// then out of reach.
  HWY_INLINE std::array<Triple, 2> at(const Triple& position) const {
    Ints cell = hn::Zero(kInts);
    for (int axis = 0; axis < 3; ++axis) {
      const Floats offset = hn::Sub(position[axis], all(bounds_.low[axis]));
      cell = hn::Add(hn::Mul(cell, hn::Set(kInts, kSide)),
                     place_among(kSide, hn::Mul(offset, all(cells_per_unit(axis)))));
    }
    const Ints points =
        hn::And(hn::GatherIndex(kInts, cells_.data(), cell), hn::Set(kInts, kPointMask));
    std::array<Triple, 2> match;
    for (int axis = 0; axis < 3; ++axis) {
      match[0][axis] = hn::GatherIndex(kFloats, target_.positions[axis].data(), points);
      match[1][axis] = hn::GatherIndex(kFloats, target_.normals[axis].data(), points);
    }
    return match;
  }

 private:
  static_assert(std::has_single_bit(unsigned{kMostPoints}));
  static constexpr int kPointMask = kMostPoints - 1;
  static constexpr auto kSquaredReach = static_cast<float>(kTableReach * kTableReach);

  double cells_per_unit(int axis) const { return kSide / (bounds_.high[axis] - bounds_.low[axis]); }

  void fill_plane(const Surface& target, int x) {
    std::int32_t* const plane = cells_.data() + x * kSide * kSide;
    std::fill_n(plane, kSide * kSide, std::bit_cast<std::int32_t>(kSquaredReach) & ~kPointMask);
    for (int point = 0; point < target.tree.size; ++point) {
      const float step = centres_[0][x] - target_.positions[0][point];
      if (step * step < kSquaredReach && target.is_kept[point]) {
        offer(point, step * step, plane);
      }
    }
  }

  /// `square` is that of the distance to the plane.
  HWY_INLINE void offer(int point, float square, std::int32_t* plane) const {
    const auto row_at = [&](float y) {
      return static_cast<int>(
          std::clamp((y - bounds_.low[1]) * cells_per_unit(1), 0.0, kSide - 1.0));
    };
    std::array<Floats, kSide / kLanes> squares;
    for (int k = 0; k < kSide / kLanes; ++k) {
      const Floats step =
          hn::Sub(hn::LoadU(kFloats, &centres_[2][k * kLanes]), all(target_.positions[2][point]));
      squares[k] = hn::MulAdd(step, step, all(square));
    }
    const float y = target_.positions[1][point];
    const float radius = std::sqrt(kSquaredReach - square);
    for (int row = row_at(y - radius), last = row_at(y + radius); row <= last; ++row) {
      const Floats step = all(centres_[1][row] - y);
      for (int k = 0; k < kSide / kLanes; ++k) {
        const Ints bits = hn::BitCast(kInts, hn::MulAdd(step, step, squares[k]));
        const Ints own =
            hn::Or(hn::AndNot(hn::Set(kInts, kPointMask), bits), hn::Set(kInts, point));
        std::int32_t* const cells = plane + row * kSide + k * kLanes;
        hn::StoreU(hn::Min(own, hn::LoadU(kInts, cells)), kInts, cells);
      }
    }
  }

  Box bounds_;
  std::array<std::array<float, kSide>, 3> centres_;
  SurfelRows<kMostPoints> target_;
  Array<std::int32_t, 1> cells_;
};

/// `Sums` in the making, with a part in each lane.
class LaneSums {
 public:
  LaneSums() : weight_(all(0)) {
    for (Floats& sum : matrix_) {
      sum = all(0);
    }
    for (Floats& sum : side_) {
      sum = all(0);
    }
  }

  HWY_INLINE void add(const Triple& lever, const Triple& normal, Floats residual, Floats weight) {
    const auto moment = [&](int i, int j) HWY_ATTR {
      return hn::MulSub(lever[i], normal[j], hn::Mul(lever[j], normal[i]));
    };
    const std::array<Floats, kFreedoms> slopes = {moment(1, 2), moment(2, 0), moment(0, 1),
                                                  normal[0],    normal[1],    normal[2]};
    for (int i = 0; i < kFreedoms; ++i) {
      const Floats weighted = hn::Mul(weight, slopes[i]);
      for (int j = 0; j <= i; ++j) {
        Floats& sum = matrix_[Stiffness::place(i, j)];
        sum = hn::MulAdd(weighted, slopes[j], sum);
      }
      side_[i] = hn::MulAdd(weighted, residual, side_[i]);
    }
    weight_ = hn::Add(weight_, weight);
  }

  HWY_INLINE Sums total() const {
    const auto total_of = [](Floats sum)
                              HWY_ATTR { return hn::GetLane(hn::SumOfLanes(kFloats, sum)); };
    Sums sums{.equations = {}, .weight = total_of(weight_)};
    for (int i = 0; i < kTriangle<kFreedoms>; ++i) {
      sums.equations.matrix.entries[i] = total_of(matrix_[i]);
    }
    for (int i = 0; i < kFreedoms; ++i) {
      sums.equations.side[i] = total_of(side_[i]);
    }
    return sums;
  }

 private:
  std::array<Floats, kTriangle<kFreedoms>> matrix_;
  std::array<Floats, kFreedoms> side_;
  Floats weight_;
};

Sums sum_matches(const MatchTable& table, const SampleRows& samples, const Pose& pose,
                 double width) {
  const Mover mover(pose);
  LaneSums sums;
  for (int first = 0; first < samples.count; first += kLanes) {
    const Triple position = mover.positions(samples, first);
    const auto [match, normal] = table.at(position);
    const Triple gap = {hn::Sub(match[0], position[0]), hn::Sub(match[1], position[1]),
                        hn::Sub(match[2], position[2])};
    const Floats cosine = hn::Abs(dot(mover.normals(samples, first), normal));
    const auto counts = hn::And(hn::Le(dot(gap, gap), all(reach_at(width) * reach_at(width))),
                                hn::Gt(cosine, all(kLeastCosine)));
    const Floats residual = hn::IfThenElseZero(counts, dot(normal, gap));
    const Floats exponent = hn::Mul(hn::Mul(residual, residual), all(-0.5 / (width * width)));
    sums.add(position, normal, residual, hn::IfThenElseZero(counts, hn::Exp(kFloats, exponent)));
  }
  return sums.total();
}

void improve_all(const CpuBackend& cpu, const Scene& scene, Candidates& candidates) {
  const auto table = std::make_unique<const MatchTable>(cpu, scene);
  const SampleRows samples(scene.source);
  cpu.parallel_for(candidates.size(), 1, [&](index_t number, index_t /*end*/) HWY_ATTR {
    Candidate& candidate = candidates.data()[number];
    const auto sums_at = [&](int step) HWY_ATTR {
      return sum_matches(*table, samples, candidate.pose, schedule().width(step));
    };
    for (int step = 0; step < schedule().steps; ++step) {
      candidate.pose = sums_at(step).step_from(candidate.pose);
    }
    candidate.merit = sums_at(schedule().steps).weight;
  });
}

}  // namespace
}  // namespace zono::align::coarse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::align::coarse {

HWY_EXPORT(improve_all);

void improve(const CpuBackend& cpu, const Scene& scene, Candidates& candidates) {
  HWY_DYNAMIC_DISPATCH(improve_all)(cpu, scene, candidates);
}

}  // namespace zono::align::coarse
#endif
