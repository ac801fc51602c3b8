#pragma once

// Where a point lies in the lattice, and how vertices are named. docs/lattice.md derives both.

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "core/math/scalars.hpp"
#include "lattice/points.hpp"

namespace zono::lattice {

/// A field of a key takes at most 25 bits, so a word holds two; the batch item may fill one more.
constexpr int kMaxKeyWords = kMaxDimension / 2 + 1;

/// The first word of a vertex's key is even, which leaves the odd ones for marks like this one:
/// the key of every corner of a point that is far from all vertices.
constexpr std::uint64_t kNowhere = 1;

/// Calls `body` with the number of words in a key.
template <class Body>
void with_words(int words, const Body& body) {
  with_small_size<kMaxKeyWords, 1, 2>(words, body);
}

/// The simplex around a point y of the embedding. Corner k is `base` less one on the k axes of
/// highest rank. Vectors that differ by (1, ..., 1) are the same vertex.
template <int kSize>
struct Simplex {
  std::array<int, kSize> base;
  std::array<int, kSize> rank;       ///< The place of each offset in descending order.
  std::array<double, kSize> offset;  ///< y - base
  bool is_near;                      ///< If not, no corner can exist and the rest means nothing.

  /// Axis i of the step from corner k to the point.
  ZONO_INLINE double from_corner(int k, int i, int dimension) const {
    return offset[i] + (rank[i] > dimension - k ? 1 : 0);
  }
};

/// The embedding, and a packing of vertices into keys that is exact within one bounding box.
/// A key is linear in its vertex, so the key of a neighbour is one addition away.
struct Geometry {
  int dimension = 0;
  int words = 0;
  std::array<double, kMaxDimension> scale{};

  /// A point outside these bounds shares no corner with a point of the box.
  std::array<double, kMaxDimension> lower{};
  std::array<double, kMaxDimension> upper{};

  /// What a step along each axis of the embedding adds to each word of a key.
  std::array<std::array<std::uint64_t, kMaxCorners>, kMaxKeyWords> unit{};

  Geometry() = default;
  Geometry(int dimension, const Box& box, index_t items);

  /// The same, but every point outside the box counts as far.
  Geometry confined_to(const Box& box) const;

  template <class Size, Real T>
  ZONO_INLINE Simplex<Size::kMost> locate(Size corners, const Points<T>& points,
                                          index_t point) const {
    auto position = points.load(corners, point);
    Simplex<Size::kMost> simplex{};
    simplex.is_near = true;
    corners.each_but_last([&](int axis) {
      simplex.is_near &= position[axis] >= lower[axis] && position[axis] <= upper[axis];
    });
    if (!simplex.is_near) {
      points.check(point);
      position = {};
    }
    enclose(corners, embed(position), simplex);
    return simplex;
  }

  /// One word of the key of a batch item's vertex at the origin.
  ZONO_INLINE static std::uint64_t item_key(index_t item, int word) {
    return word == 0 ? 2 * item : 0;
  }

  /// The transpose of the embedding, which takes gradients from y to positions.
  template <class Size>
  ZONO_INLINE auto pull_back(Size corners, const std::array<double, Size::kMost>& y) const {
    std::array<double, Size::kMost> position{};
    double sum = 0;
    corners.each_but_last([&](int axis) {
      sum += y[axis];
      position[axis] = scale[axis] * multiply_add<double>(-(axis + 1), y[axis + 1], sum);
    });
    return position;
  }

  /// The embedding shrinks squared lengths by 2/3, so its inverse is this times its transpose.
  static constexpr double kInverseOverTranspose = 1.5;

 private:
  /// One running sum from the last coordinate down, so that zeros give exact ties.
  template <std::size_t kSize>
  ZONO_INLINE std::array<double, kSize> embed(const std::array<double, kSize>& position) const {
    std::array<double, kSize> y;
    double sum = 0;
    ZONO_UNROLL
    for (int i = kSize - 1; i > 0; --i) {
      const double scaled = position[i - 1] * scale[i - 1];
      y[i] = sum - i * scaled;
      sum += scaled;
    }
    y[0] = sum;
    return y;
  }

  template <class Size>
  ZONO_INLINE static void enclose(Size corners, const std::array<double, Size::kMost>& y,
                                  Simplex<Size::kMost>& simplex) {
    int sum = 0;
    corners.each([&](int i) {
      const double nearest = std::ceil(y[i] - 0.5);
      simplex.base[i] = static_cast<int>(nearest);
      simplex.offset[i] = y[i] - nearest;
      sum += simplex.base[i];
    });
    corners.each([&](int j) {
      ZONO_UNROLL
      for (int i = 0; i < j; ++i) {
        const int is_lower = simplex.offset[i] < simplex.offset[j] ? 1 : 0;
        simplex.rank[i] += is_lower;
        simplex.rank[j] += 1 - is_lower;
      }
    });
    // Bringing the base into the plane of sum zero gives a vertex the same k in every simplex.
    corners.each([&](int i) {
      const int rank = simplex.rank[i] + sum;
      const int turns = (rank >= corners() ? 1 : 0) - (rank < 0 ? 1 : 0);
      simplex.rank[i] = rank - turns * corners();
      simplex.base[i] -= turns;
      simplex.offset[i] += turns;
    });
  }
};

/// Widens `box`, which bounds the first `known_axes`, about the origin on the other axes, as far as
/// keys of one word reach. Empty if that is too small to be a good guess.
std::optional<Box> guess_box(Box box, int known_axes, int dimension, index_t items);

/// The factor that gives the unnormalised kernel the Gaussian's integral on a full lattice.
double gaussian_scale(int dimension);

}  // namespace zono::lattice
