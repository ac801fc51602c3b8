#pragma once

// A k-d tree of poses, whose boxes bound both place and rotation. In six dimensions a search meets
// hundreds of boxes, so it takes three levels at a step and estimates their eight gaps at once.

#include <array>
#include <bit>
#include <limits>

#include "core/math/balanced_tree.hpp"
#include "core/parallel/team.hpp"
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
    // The angle's series in the chord c starts with 2 c + c^3 / 12, and has no negative term.
    const T squared_chord = squared_gap(row.rotation, eye.rotation);
    const T angle = quick_root(squared_chord) * multiply_add(squared_chord, T{1} / 12, T{2});
    return std::bit_cast<Key>(multiply_add(weight_, angle, quick_root(squared_shift)));
  }

  /// What has a greater estimate lies beyond the bound.
  ZONO_INLINE static Key reach(T bound) {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    return std::bit_cast<Key>(bound < kLongest ? T{1.00001F} * bound + kShortest : kInfinity) | 7;
  }

  /// What has a lesser one lies within it, unless its lengths are extreme. The series falls short
  /// by less than a share 0.0075 c^4.
  ZONO_INLINE Key doubt(T bound) const {
    const T chord = 2 * bound < 5 * weight_ ? bound / (2 * weight_) : T{1.42F};
    const T share = T{0.9999F} - T{0.0075F} * (chord * chord) * (chord * chord);
    return std::bit_cast<Key>(greater(share * lesser(bound, kLongest) - kShortest, T{0}));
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

  /// Those that one thread estimates. On a GPU a team has one for each.
  static constexpr int kOwnLanes = kIsOnGpu ? 1 : kLanes;
  using Keys = std::array<Key, kOwnLanes>;

  struct alignas(32) Axis {
    std::array<T, 2 * std::size_t{kLanes}> bounds;

    /// A GPU's thread loads both bounds of its lane, and a core one bound of all lanes.
    ZONO_INLINE static int low(int lane) { return kIsOnGpu ? 2 * lane : lane; }
    ZONO_INLINE static int high(int lane) { return low(lane) + (kIsOnGpu ? 1 : kLanes); }

    ZONO_INLINE T nearest_to(T coordinate, int lane) const {
      return lesser(greater(coordinate, bounds[low(lane)]), bounds[high(lane)]);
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
  ZONO_INLINE Keys estimate(const Row<T>& eye, const Gauge<T>& gauge, int first_lane) const {
    Keys keys;
    ZONO_AS_VECTOR
    for (int k = 0; k < kOwnLanes; ++k) {
      const int lane = first_lane + k;
      keys[k] = (gauge.estimate(eye, nearest_to(eye, lane)) & -kLanes) | lane;
    }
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
  ZONO_INLINE void search(const Team& team, const Row<T>& eye, const Gauge<T>& gauge,
                          const Bound& bound, const Wanted& is_wanted, const Scan& scan) const {
    using Keys = typename Octet<T>::Keys;
    constexpr int kOwnLanes = Octet<T>::kOwnLanes;
    constexpr auto kSeen = std::numeric_limits<typename Gauge<T>::Key>::max();
    auto reach = Gauge<T>::reach(bound());
    auto doubt = gauge.doubt(bound());

    const auto gaps_to = [&](std::uint32_t octet) {
      Keys keys = octets[octet].estimate(eye, gauge, team.rank());
      if (octet == 0) {
        each<kOwnLanes>(
            [&](int k) { keys[k] = tree.is_in_octet(0, team.rank() + k) ? keys[k] : kSeen; });
      }
      return keys;
    };
    const auto take_nearest = [&](std::uint32_t octet, Keys& keys) {
      while (true) {
        auto least = kSeen;
        ZONO_AS_VECTOR
        for (const auto key : keys) {
          least = lesser(least, key);
        }
        if (least = team.least(least); least > reach) {
          return -1;
        }
        ZONO_AS_VECTOR
        for (auto& key : keys) {
          key = key == least ? kSeen : key;
        }
        const int lane = static_cast<int>(least & (Octet<T>::kLanes - 1));
        if (least < doubt || is_wanted(octets[octet].nearest_to(eye, lane))) {
          return lane;
        }
      }
    };
    tree.search_by_octets(gaps_to, take_nearest, [&](index_t begin, index_t end) {
      scan(begin, end);
      reach = Gauge<T>::reach(bound());
      doubt = gauge.doubt(bound());
    });
  }

  /// The first row of a leaf that lies near the eye.
  ZONO_INLINE index_t home_of(const Team& team, const Row<T>& eye, const Gauge<T>& gauge) const {
    index_t home = -1;
    search(
        team, eye, gauge, [&] { return home < 0 ? std::numeric_limits<T>::infinity() : T{-1}; },
        [](const Row<T>& /*nearest*/) { return true; },
        [&](index_t begin, index_t /*end*/) { home = begin; });
    return home;
  }
};

}  // namespace zono::se3
