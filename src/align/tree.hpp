#pragma once

// A scan, and a k-d tree of its points.

#include <bit>
#include <limits>

#include "align/box.hpp"
#include "align/wide_tree.hpp"
#include "core/call/any_width.hpp"
#include "core/cuda/backend.hpp"
#include "core/math/balanced_tree.hpp"
#include "core/math/pose.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "core/parallel/team.hpp"

namespace zono::align {

/// A source in its target's scale may lie so far out that squares would overflow.
ZONO_INLINE Vector3 within_range(Vector3 point) {
  each<3>([&](int axis) { point[axis] = greater(lesser(point[axis], 0x1p400), -0x1p400); });
  return point;
}

/// A caller's points, times a power of two that keeps their squares in range.
struct Scan {
  Reals coordinates;
  index_t size;
  double scale;

  ZONO_INLINE Vector3 operator[](index_t i) const {
    return within_range(
        scale * Vector3{coordinates[3 * i], coordinates[3 * i + 1], coordinates[3 * i + 2]});
  }
};

inline Scan scan_of(const Array<Vector3, 1>& points) {
  return {reinterpret_cast<const double*>(points.data()), points.size(), 1};
}

/// Number i of `kept` rows that a fixed hash picks evenly from `size`.
ZONO_INLINE std::uint32_t picked_row(index_t i, index_t size, index_t kept) {
  const index_t first = i * size / kept;
  std::uint64_t hash = (i + 1) * 0x9E3779B97F4A7C15U;
  hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U >> 32;
  return static_cast<std::uint32_t>(first + hash % ((i + 1) * size / kept - first));
}

struct TreeView : BalancedTree {
  const Vector3* points;
  const Box* boxes;

  /// On the host only.
  WideTree wide;

  /// Calls `take(i, squared_distance)` for each point that is nearer than the root of `bound`.
  /// That returns the new bound. A team has one thread, or on a GPU eight, which all make the
  /// calls.
  template <class Take>
  ZONO_INLINE void search(const Team& team, const Vector3& query, double bound,
                          const Take& take) const {
    if constexpr (kIsOnGpu) {
      team.size() == 1 ? search_binary(query, bound, take)
                       : search_together(team, query, bound, take);
    } else {
      const auto take_from_leaf = [&](std::uint32_t leaf, int place, double distance) -> double {
        return take(start_of(depth, leaf) + place, distance);
      };
      search_wide(wide, depth, query, bound, Taker(&take_from_leaf));
    }
  }

 private:
  template <class Take>
  ZONO_INLINE void search_together(const Team& team, const Vector3& query, double bound,
                                   const Take& take) const {
    constexpr int kLanes = 8;
    constexpr double kSeen = std::numeric_limits<double>::infinity();
    const int lane = team.rank();
    const auto gap_to = [&](std::uint32_t octet) {
      return is_in_octet(octet, lane) ? boxes[kLanes * octet + lane].squared_gap(query) : kSeen;
    };
    // The leading bits of a gap are enough to put the near ones first.
    const auto take_nearest = [&](std::uint32_t /*octet*/, double& gap) {
      const auto leading = static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(gap) >> 32);
      const std::uint32_t key = gap < bound ? (leading & ~7U) | lane : ~0U;
      const std::uint32_t least = team.least(key);
      gap = key == least ? kSeen : gap;
      return least == ~0U ? -1 : static_cast<int>(least % kLanes);
    };
    search_by_octets(gap_to, take_nearest, [&](index_t begin, index_t end) {
      std::array<double, kLeafSize / kLanes> distances;
      each<kLeafSize / kLanes>([&](int k) {
        const index_t i = begin + k * kLanes + lane;
        const double distance = squared_norm(points[lesser(i, end - 1)] - query);
        distances[k] = i < end ? distance : kSeen;
      });
      each<kLeafSize / kLanes>([&](int k) {
        double left = distances[k];
        for (int taken = take_nearest(0, left); taken >= 0; taken = take_nearest(0, left)) {
          bound = take(begin + k * kLanes + taken, team.from(taken, distances[k]));
        }
      });
    });
  }

  template <class Take>
  ZONO_INLINE void search_binary(const Vector3& query, double bound, const Take& take) const {
    const auto scan = [&](index_t begin, index_t end) {
      for (unsigned left = candidates(query, bound, begin, end); left != 0; left &= left - 1) {
        const index_t i = begin + lowest_bit(left);
        if (const double distance = squared_norm(points[i] - query); distance < bound) {
          bound = take(i, distance);
        }
      }
    };
    BalancedTree::search([&](std::uint32_t node) { return boxes[node].squared_gap(query); },
                         [&](double gap) { return gap < bound; }, scan);
  }

  /// A bit for each of a leaf's points that is within the bound. Looking ahead lets their loads go
  /// out together.
  ZONO_INLINE unsigned candidates(const Vector3& query, double bound, index_t begin,
                                  index_t end) const {
    constexpr int kAtOnce = 8;
    const auto count = static_cast<int>(end - begin);
    unsigned bits = 0;
    for (int first = 0; first < count; first += kAtOnce) {
      each<kAtOnce>([&](int k) {
        const int i = lesser(first + k, count - 1);
        bits |= static_cast<unsigned>(squared_norm(points[begin + i] - query) < bound) << i;
      });
    }
    return bits;
  }
};

struct Tree {
  BalancedTree shape;
  Array<Vector3, 1> points;
  Array<Box, 1> boxes;
  Array<BoxBlock, 1> blocks{};
  Array<PointRows<kLeafSize>, 1> leaves{};

  TreeView view() const {
    return {shape, points.data(), boxes.data(), {blocks.data(), leaves.data()}};
  }
};

/// Adds the blocks and leaves.
void widen(const CpuBackend& cpu, Tree& tree);
inline void widen(const CudaBackend& /*gpu*/, Tree& /*tree*/) {}

/// Of all points, or of `most` that a fixed hash picks evenly from them.
template <class AnyBackend>
Tree build_tree(const AnyBackend& backend, const Scan& scan, index_t most);

}  // namespace zono::align
