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

template <Real T, class Bound, class Wanted, class Scan>
class Search;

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
    Search<T, Bound, Wanted, Scan>(*this, team, eye, gauge, bound, is_wanted, scan).run();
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

template <Real T, class Bound, class Wanted, class Scan>
class Search {
 public:
  ZONO_INLINE Search(const Part<T>& part, const Team& team, const Row<T>& eye,
                     const Gauge<T>& gauge, const Bound& bound, const Wanted& is_wanted,
                     const Scan& scan)
      : part_(part),
        team_(team),
        eye_(eye),
        gauge_(gauge),
        bound_(bound),
        is_wanted_(is_wanted),
        scan_(scan),
        reach_(Gauge<T>::reach(bound())),
        doubt_(gauge.doubt(bound())) {}

  ZONO_INLINE void run() {
    part_.tree.search_by_octets(
        [&](std::uint32_t octet) { return gaps_to(octet); },
        [&](std::uint32_t octet, Keys& keys) { return take_nearest(octet, keys); },
        [&](index_t begin, index_t end) { scan(begin, end); });
  }

 private:
  using Key = typename Gauge<T>::Key;
  using Keys = typename Octet<T>::Keys;

  static constexpr int kLanes = Octet<T>::kLanes;
  static constexpr Key kSeen = std::numeric_limits<Key>::max();

  ZONO_INLINE Keys gaps_to(std::uint32_t octet) const {
    Keys keys = part_.octets[octet].estimate(eye_, gauge_, team_.rank());
    if (octet == 0) {
      each<Octet<T>::kOwnLanes>(
          [&](int k) { keys[k] = part_.tree.is_in_octet(0, team_.rank() + k) ? keys[k] : kSeen; });
    }
    return keys;
  }

  /// For a node that is within reach.
  ZONO_INLINE bool wants(std::uint32_t octet, Key key) const {
    return key < doubt_ || is_wanted_(part_.octets[octet].nearest_to(eye_, key & (kLanes - 1)));
  }

  ZONO_INLINE void scan(index_t begin, index_t end) {
    const T before = bound_();
    scan_(begin, end);
    if (bound_() != before) {
      reach_ = Gauge<T>::reach(bound_());
      doubt_ = gauge_.doubt(bound_());
    }
    has_bound_ = bound_() != std::numeric_limits<T>::infinity();
  }

  ZONO_INLINE int take_nearest(std::uint32_t octet, Keys& keys) {
    if constexpr (!kIsOnGpu) {
      // Its nodes lie at most two steps above the leaves.
      if (has_bound_ && bit_width(octet) + 8 >= part_.tree.depth) {
        take_all(octet, keys);
        return -1;
      }
    }
    while (true) {
      Key least = kSeen;
      ZONO_AS_VECTOR
      for (const Key key : keys) {
        least = lesser(least, key);
      }
      if (least = team_.least(least); least > reach_) {
        return -1;
      }
      ZONO_AS_VECTOR
      for (Key& key : keys) {
        key = key == least ? kSeen : key;
      }
      if (wants(octet, least)) {
        return static_cast<int>(least & (kLanes - 1));
      }
    }
  }

  /// Once the nearest leaf has given a bound, the order matters little. A core then goes breadth
  /// first, so that no estimate waits for the one before it, or for a branch on that.
  ZONO_INLINE void take_all(std::uint32_t top, const Keys& top_keys) {
    constexpr int kMostNodes = kLanes * (1 + kLanes * (1 + kLanes));
    std::array<std::uint32_t, kMostNodes> octets;
    std::array<Key, kMostNodes> keys;
    int count = 0;
    const auto list = [&](std::uint32_t octet, const Keys& gaps) {
      each<Octet<T>::kOwnLanes>([&](int lane) {
        octets[count] = octet;
        keys[count] = gaps[lane];
        count += gaps[lane] <= reach_ ? 1 : 0;
      });
    };
    list(top, top_keys);
    const BalancedTree tree = part_.tree;
    for (int i = 0; i < count; ++i) {
      if (keys[i] > reach_ || !wants(octets[i], keys[i])) {
        continue;
      }
      const std::uint32_t node = kLanes * octets[i] + (keys[i] & (kLanes - 1));
      if (const index_t leaf = node - (index_t{1} << tree.depth); leaf >= 0) {
        scan(tree.start_of(tree.depth, leaf), tree.start_of(tree.depth, leaf + 1));
      } else {
        list(node, part_.octets[node].estimate(eye_, gauge_, 0));
      }
    }
  }

  const Part<T>& part_;
  const Team& team_;
  const Row<T>& eye_;
  const Gauge<T>& gauge_;
  const Bound& bound_;
  const Wanted& is_wanted_;
  const Scan& scan_;
  Key reach_;
  Key doubt_;

  /// Whether a leaf of this part has had its say in the bound.
  bool has_bound_ = false;
};

}  // namespace zono::se3
