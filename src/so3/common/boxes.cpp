// Distances to boxes. A box takes one of two long ways for each sign of q, or none. So a group
// first sorts its boxes by their way, or a warp would take every way for all of them.

#include <limits>

#include "core/math/atomics.hpp"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/group.hpp"
#include "so3/metric.hpp"
#include "so3/mirrored_box.hpp"
#include "so3/pairs.hpp"

namespace zono::so3 {
namespace {

template <Real T>
ZONO_INLINE void report_bounds(const Boxes<T>& boxes, index_t row) {
  ZONO_NO_UNROLL
  for (index_t at = 4 * row; at < 4 * row + 4; ++at) {
    const T lower = boxes.lower.data[at];
    const T upper = boxes.upper.data[at];
    if (!std::isfinite(lower) || !std::isfinite(upper)) {
      (std::isfinite(lower) ? boxes.upper : boxes.lower).check.fail(at);
    } else if (lower > upper) {
      boxes.ordered.fail(at);
    }
  }
}

template <Real T>
ZONO_INLINE Box<T> read_box(const Boxes<T>& boxes, index_t row, int child) {
  constexpr T kFarOutside = 2;  // So that squares do not overflow.
  Box<T> box;
  bool is_good = true;
  each<4>([&](int axis) {
    box.lower[axis] = boxes.lower.data[4 * row + axis];
    box.upper[axis] = boxes.upper.data[4 * row + axis];
    is_good &= box.lower[axis] <= box.upper[axis];
    is_good &= std::isfinite(box.upper[axis] / 2 - box.lower[axis] / 2);
  });
  if (!is_good) [[unlikely]] {
    report_bounds(boxes, row);
  }
  each<4>([&](int axis) {
    T lower = box.lower[axis];
    T upper = box.upper[axis];
    if (boxes.is_split) {
      const T middle = lower / 2 + upper / 2;
      const bool is_upper_half = ((child >> axis) & 1) != 0;
      lower = is_upper_half ? middle : lower;
      upper = is_upper_half ? upper : middle;
    }
    box.lower[axis] = lesser(greater(lower, -kFarOutside), kFarOutside);
    box.upper[axis] = lesser(greater(upper, -kFarOutside), kFarOutside);
  });
  box.lower[0] = is_good ? box.lower[0] : kNan<T>;
  return box;
}

/// The rows are of type `T`. Normalising a unit quaternion again could move it out of a box that
/// just holds it.
template <Real T>
ZONO_INLINE Quaternion<T> read_unit(const Rotations& rotations, index_t row) {
  const T* given = static_cast<const T*>(rotations.data.address(4 * row));
  const Quaternion<T> q = {{given[0], given[1], given[2], given[3]}};
  if (std::abs(dot(q, q) - 1) <= kUnitSlack<T> / 2) {
    return q;
  }
  const Normalised read = rotations.read(row);
  return read.is_bad() ? Quaternion<T>{{kNan<T>}} : rounded<T>(read.unit);
}

template <Real T>
ZONO_INLINE bool meets_sphere(const Box<T>& box) {
  const Quaternion<T> innermost = box.clamped({});
  Quaternion<T> outermost;
  each<4>([&](int i) { outermost[i] = greater(-box.lower[i], box.upper[i]); });
  return dot(innermost, innermost) <= 1 + kUnitSlack<T> &&
         dot(outermost, outermost) >= 1 - kUnitSlack<T>;
}

/// The boxes that one group works on.
template <Real T>
class Tray {
 public:
  static constexpr int kSize = 1024 / sizeof(T);

  ZONO_INLINE void clear() { counts_ = {}; }

  /// The gap to the whole box bounds the answer from below, which often settles the farther sign.
  ZONO_INLINE void put(int place, const Quaternion<T>& q, const Box<T>& box, bool is_signed) {
    constexpr T kNever = std::numeric_limits<T>::infinity();
    const Quaternion<T> opposite = scaled(q, T{-1});
    const T own_gap = squared_gap(box.clamped(q), q);
    const T opposite_gap = is_signed ? kNever : squared_gap(box.clamped(opposite), opposite);
    if (std::isnan(q[0] + box.lower[0])) {
      least_[place] = kNan<T>;
    } else if (!meets_sphere(box)) {
      least_[place] = kNever;
    } else if (lesser(own_gap, opposite_gap) == 0) {
      least_[place] = 0;
    } else {
      least_[place] = 4;
      farther_gaps_[place] = greater(own_gap, opposite_gap);
      lowers_[place] = box.lower;
      uppers_[place] = box.upper;
      enlist(0, place, scaled(q, opposite_gap < own_gap ? T{-1} : T{1}));
    }
  }

  /// Turn 0 is for the nearer sign, and turn 1 for the farther.
  template <class AnyGroup>
  ZONO_INLINE void take_turn(const AnyGroup& group, int turn) {
    const auto rays = static_cast<int>(counts_[turn].rays);
    group.for_each(rays + static_cast<int>(counts_[turn].edges), [&](int i) {
      const int place = lists_[turn][i < rays ? i : kSize - 1 - (i - rays)];
      const MirroredBox<T> box = mirrored(place);
      const T square = i < rays ? box.least_square_along_ray() : box.least_square_along_edges();
      least_[place] = lesser(least_[place], square);
      if (turn == 0 && farther_gaps_[place] < least_[place]) {
        enlist(1, place, scaled(queries_[place], T{-1}));
      }
    });
  }

  /// The least squared chord, or infinity.
  ZONO_INLINE T least(int place) const { return least_[place]; }

 private:
  struct Counts {
    std::uint32_t rays;
    std::uint32_t edges;
  };

  ZONO_INLINE MirroredBox<T> mirrored(int place) const {
    return {queries_[place], {lowers_[place], uppers_[place]}};
  }

  /// Rays fill a list from its start, and edges from its end.
  ZONO_INLINE void enlist(int turn, int place, const Quaternion<T>& q) {
    queries_[place] = q;
    const std::uint32_t at = mirrored(place).is_settled_by_ray()
                                 ? atomic_add(counts_[turn].rays, 1U)
                                 : kSize - 1 - atomic_add(counts_[turn].edges, 1U);
    lists_[turn][at] = static_cast<std::uint16_t>(place);
  }

  std::array<Quaternion<T>, kSize> queries_;
  std::array<Quaternion<T>, kSize> lowers_;
  std::array<Quaternion<T>, kSize> uppers_;
  std::array<T, kSize> farther_gaps_;
  std::array<T, kSize> least_;
  std::array<std::array<std::uint16_t, kSize>, 2> lists_;
  std::array<Counts, 2> counts_;
};

template <Real T>
struct MeasureBoxes {
  using Scratch = Tray<T>;
  static constexpr int kThreads = 128;

  Boxes<T> boxes;
  T* out;

  ZONO_INLINE int child_bits() const { return boxes.is_split ? 4 : 0; }
  ZONO_INLINE index_t total() const { return boxes.count << child_bits(); }

  template <class AnyGroup>
  ZONO_INLINE void operator()(const AnyGroup& group, int number, Tray<T>& tray) const {
    const index_t first = index_t{number} * Tray<T>::kSize;
    const auto count = static_cast<int>(lesser<index_t>(total() - first, Tray<T>::kSize));
    if (group.rank() == 0) {
      tray.clear();
    }
    group.wait();
    group.for_each(count, [&](int place) {
      const index_t row = (first + place) >> child_bits();
      tray.put(place, read_unit<T>(boxes.q, row), read_box(boxes, row, place % 16),
               boxes.metric == Metric::kPseudoSigned);
    });
    group.wait();
    ZONO_NO_UNROLL
    for (int turn = 0; turn < 2; ++turn) {
      tray.take_turn(group, turn);
      group.wait();
    }
    group.for_each(count, [&](int place) {
      const T square = tray.least(place);
      out[first + place] = std::isfinite(square) ? measure(boxes.metric, square) : square;
    });
  }
};

}  // namespace

template <class AnyBackend, Real T>
// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes in a template.
void measure_boxes(const AnyBackend& backend, const Boxes<T>& boxes, T* out) {
  const MeasureBoxes<T> body{boxes, out};
  const auto groups = static_cast<int>(ceil_div<index_t>(body.total(), Tray<T>::kSize));
  for_each_group(backend, "so3.box_distance", groups, body);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(measure_boxes);

}  // namespace zono::so3
