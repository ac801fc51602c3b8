#pragma once

// A k-d tree of poses, whose boxes bound both place and rotation. In six dimensions a search meets
// hundreds of boxes, so it takes three levels at a step and estimates their eight gaps at once.

#include <array>
#include <bit>
#include <limits>

#include "core/math/balanced_tree.hpp"
#include "se3/poses.hpp"

namespace zono::se3 {

template <Real T>
struct Row {
  Quaternion<T> rotation;
  std::array<T, 3> place;
  std::uint32_t number;

  static constexpr int kAxes = 7;

  ZONO_INLINE T& operator[](int axis) { return axis < 4 ? rotation[axis] : place[axis - 4]; }
  ZONO_INLINE T operator[](int axis) const { return axis < 4 ? rotation[axis] : place[axis - 4]; }
};

/// Estimates of distances in `T`, from below. They come as the bits of the number, which sort as
/// it does and leave room for a lane's number.
template <Real T>
class Gauge {
 public:
  using Key = std::conditional_t<std::is_same_v<T, float>, std::int32_t, std::int64_t>;

  ZONO_INLINE explicit Gauge(double weight)
      : weight_(static_cast<T>(lesser<double>(weight, kLongest))) {}

  ZONO_INLINE Key estimate(const Row<T>& eye, const Row<T>& row) const {
    T squared_shift = 0;
    each<3>([&](int axis) {
      const T step = row.place[axis] - eye.place[axis];
      squared_shift = multiply_add(step, step, squared_shift);
    });
    return estimate(squared_shift, squared_gap(row.rotation, eye.rotation));
  }

  /// The angle's series in the chord c starts with 2 c + c^3 / 12, and has no negative term.
  ZONO_INLINE Key estimate(T squared_shift, T squared_chord) const {
    const T angle = quick_root(squared_chord) * multiply_add(squared_chord, T{1} / 12, T{2});
    return std::bit_cast<Key>(multiply_add(weight_, angle, quick_root(squared_shift)));
  }

  /// What has a greater estimate lies beyond the bound.
  ZONO_INLINE static Key reach(T bound) {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    return std::bit_cast<Key>(bound < kLongest ? T{1.00001F} * bound + kShortest : kInfinity) | 7;
  }

  /// What has a lesser one lies within it, unless its lengths are extreme.
  ZONO_INLINE static Key doubt(T bound) {
    return std::bit_cast<Key>(greater(T{0.97F} * lesser(bound, kLongest) - kShortest, T{0}));
  }

 private:
  /// Lengths whose squares `T` holds.
  static constexpr T kShortest = std::is_same_v<T, float> ? 1e-18 : 1e-150;
  static constexpr T kLongest = 1 / kShortest;

  T weight_;
};

/// The boxes of the nodes 8 n to 8 n + 7, which lie three levels below the node n.
template <Real T>
struct Octet {
  static constexpr int kLanes = 8;
  using Key = typename Gauge<T>::Key;

  struct alignas(16) Keys : std::array<Key, kLanes> {};

  struct alignas(32) Axis {
    std::array<T, kLanes> low;
    std::array<T, kLanes> high;

    ZONO_INLINE T nearest_to(T coordinate, int lane) const {
      return lesser(greater(coordinate, low[lane]), high[lane]);
    }
  };

  std::array<Axis, Row<T>::kAxes> axes;

  /// The least in each box, so that equal rows need not all be seen.
  std::array<std::uint32_t, kLanes> numbers;

  /// No row of the lane's box comes before this one.
  ZONO_INLINE Row<T> nearest_to(const Row<T>& eye, int lane) const {
    Row<T> row{.rotation = {}, .place = {}, .number = numbers[lane]};
    each<Row<T>::kAxes>([&](int axis) { row[axis] = axes[axis].nearest_to(eye[axis], lane); });
    return row;
  }

  /// Each has its lane in its last bits.
  ZONO_INLINE Keys estimate(const Row<T>& eye, const Gauge<T>& gauge) const {
    Keys keys;
    if constexpr (kIsOnGpu) {
      // An axis at a time, which takes few registers and four loads.
      std::array<T, kLanes> chords{};
      std::array<T, kLanes> shifts{};
      each<Row<T>::kAxes>([&](int axis) {
        const Axis bounds = axes[axis];
        each<kLanes>([&](int lane) {
          const T step = bounds.nearest_to(eye[axis], lane) - eye[axis];
          T& sum = axis < 4 ? chords[lane] : shifts[lane];
          sum = multiply_add(step, step, sum);
        });
      });
      each<kLanes>([&](int lane) { keys[lane] = gauge.estimate(shifts[lane], chords[lane]); });
    } else {
      for (int lane = 0; lane < kLanes; ++lane) {
        keys[lane] = gauge.estimate(eye, nearest_to(eye, lane));
      }
    }
    each<kLanes>([&](int lane) { keys[lane] = (keys[lane] & -kLanes) | lane; });
    return keys;
  }
};

template <Real T>
struct Part {
  BalancedTree tree;
  const Row<T>* rows;
  const Octet<T>* octets;

  /// Calls `scan(begin, end)` for the rows of the leaves within `bound()`, near ones first. Of a
  /// box at about that distance it asks `is_wanted(row)` for a row that comes before all of its
  /// own.
  template <class Bound, class Wanted, class Scan>
  ZONO_INLINE void search(const Row<T>& eye, const Gauge<T>& gauge, const Bound& bound,
                          const Wanted& is_wanted, const Scan& scan) const {
    using Keys = typename Octet<T>::Keys;
    constexpr int kLanes = Octet<T>::kLanes;
    constexpr int kMostSteps = 10;
    constexpr auto kSeen = std::numeric_limits<typename Gauge<T>::Key>::max();
    const std::uint32_t first_leaf = 1U << tree.depth;

    // The first octet has the top three levels, of which one leads to the leaves.
    Keys keys = octets[0].estimate(eye, gauge);
    each<kLanes>([&](int lane) { keys[lane] = lane >> tree.depth % 3 == 1 ? keys[lane] : kSeen; });
    std::array<Keys, kMostSteps> above;
    int steps = 0;
    std::uint32_t octet = 0;

    // Returns 0 after the last. As a loop of its own, it lets a GPU's threads scan together.
    const auto next_leaf = [&](auto reach, auto doubt) -> std::uint32_t {
      while (true) {
        auto least = kSeen;
        each<kLanes>([&](int lane) { least = lesser(least, keys[lane]); });
        if (least > reach) {
          if (steps == 0) {
            return 0;
          }
          keys = above[--steps];
          octet /= kLanes;
          continue;
        }
        each<kLanes>([&](int lane) { keys[lane] = keys[lane] == least ? kSeen : keys[lane]; });
        const int lane = static_cast<int>(least & (kLanes - 1));
        if (least >= doubt && !is_wanted(octets[octet].nearest_to(eye, lane))) {
          continue;
        }
        const std::uint32_t node = kLanes * octet + lane;
        if (node >= first_leaf) {
          return node;
        }
        above[steps++] = keys;
        octet = node;
        keys = octets[octet].estimate(eye, gauge);
      }
    };
    while (const std::uint32_t node =
               next_leaf(Gauge<T>::reach(bound()), Gauge<T>::doubt(bound()))) {
      scan(tree.start_of(tree.depth, node - first_leaf),
           tree.start_of(tree.depth, node - first_leaf + 1));
    }
  }

  /// The first row of a leaf that lies near the eye.
  ZONO_INLINE index_t home_of(const Row<T>& eye, const Gauge<T>& gauge) const {
    index_t home = -1;
    search(
        eye, gauge, [&] { return home < 0 ? std::numeric_limits<T>::infinity() : T{-1}; },
        [](const Row<T>& /*nearest*/) { return true; },
        [&](index_t begin, index_t /*end*/) { home = begin; });
    return home;
  }
};

}  // namespace zono::se3
