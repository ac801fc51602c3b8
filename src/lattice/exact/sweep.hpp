#pragma once

// The one loop of the exact filters. For each point of its *own* side, a sweep goes over the
// neighbours on the *other* side, each with the term
//
//     k = 2^(own level + other level) exp(-|difference|^2 / 2).
//
// A source's level is the logarithm of its weight. A reader's scales its greatest term to about 1,
// so that no mean underflows. A level of -inf leaves a point out.

#include <array>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "core/cuda/backend.hpp"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "lattice/points.hpp"

namespace zono::lattice::exact {

/// exp(-x^2 / 2) = 2^(kExponent x^2)
constexpr double kExponent = -std::numbers::log2e / 2;

template <Real T>
constexpr T kLeftOut = -std::numeric_limits<T>::infinity();

/// The share of a sum that terms which are left out may make up: a fifth of the tolerance.
template <Real T>
constexpr double kNegligible = std::is_same_v<T, float> ? 2e-6 : 2e-11;

/// Points lie at *places*, with a plane for each of their numbers.
template <Real T>
struct Side {
  const T* coordinates;
  const T* levels;
  const T* channels;
  index_t stride;  ///< From plane to plane.
};

enum class Task : std::uint8_t {
  kPeaks,   ///< log2 of the greatest term, without the own level. It may be `kPeakSlack` too low.
  kSums,    ///< The sums of k times the other's channels.
  kSlopes,  ///< Also those of k (own channels . other's channels) times each difference.
};

constexpr int kPeakSlack = 8;

template <Real T>
struct Sweep {
  Task task;
  Side<T> own;
  Side<T> other;
  int dimension;
  index_t channels = 0;

  /// Whether the own side is the sources. Levels are then added so as to round as before.
  bool is_transposed = false;

  /// Which planes of results there are, in this order.
  index_t sums = 0;
  int slopes = 0;
  int squares = 0;  ///< As the slopes, with squared differences, a window's own axes first.

  /// (parts, outputs, own.stride), zeroed.
  double* out = nullptr;

  ZONO_INLINE index_t outputs() const { return task == Task::kPeaks ? 1 : sums + slopes + squares; }

  /// Roughly, in operations of single precision.
  double cost_of_pair() const {
    const double linear = 3.0 * dimension + 2.0 * static_cast<double>(channels);
    return std::is_same_v<T, float> ? linear + 8 : 4 * (linear + 32);
  }
};

/// The neighbours of a pixel: a box, cut off at the image's border. Axes go from the fastest.
struct Window {
  /// A sweep takes this many pixels of a row at once.
  static constexpr int kBlock = 7;

  int axes;
  index_t items;
  std::array<index_t, kMaxDimension> extents;
  std::array<index_t, kMaxDimension> radii;  ///< Less than the extents.
  std::array<double, kMaxDimension> inverse_sigmas;

  /// A sweep takes only these offsets along the slowest axis, and adds to what others have found.
  index_t first_offset = std::numeric_limits<index_t>::min();
  index_t last_offset = std::numeric_limits<index_t>::max();

  ZONO_INLINE bool continues() const { return first_offset > -radii[axes - 1]; }
  ZONO_INLINE index_t first(int axis) const {
    return axis + 1 == axes ? greater(-radii[axis], first_offset) : -radii[axis];
  }
  ZONO_INLINE index_t last(int axis) const {
    return axis + 1 == axes ? lesser(radii[axis], last_offset) : radii[axis];
  }

  // Places between the rows are left out, so that a sweep needs no test for a row's ends.
  ZONO_INLINE index_t pitch() const { return extents[0] + radii[0]; }
  ZONO_INLINE index_t item_stride() const { return rows() * pitch() + kBlock; }
  ZONO_INLINE index_t place(index_t item, index_t row, index_t column) const {
    return radii[0] + item * item_stride() + row * pitch() + column;
  }

  /// Of an item.
  ZONO_INLINE index_t rows() const {
    index_t rows = 1;
    for (int axis = 1; axis < axes; ++axis) {
      rows *= extents[axis];
    }
    return rows;
  }

  index_t pixels() const { return items * rows() * extents[0]; }

  double size() const {
    double size = 1;
    for (int axis = 0; axis < axes; ++axis) {
      size *= static_cast<double>(2 * radii[axis] + 1);
    }
    return size;
  }
};

/// Boxes bound points along so many orthogonal axes, whatever their dimension.
constexpr int kSketchAxes = 6;

template <Real T>
struct Node {
  std::array<T, kSketchAxes> lower;
  std::array<T, kSketchAxes> upper;
  T top;  ///< The greatest level.
};

/// Boxes around runs of an item's places. A leaf has `kLeaf` of them, and each node above it 8
/// nodes of the height below.
template <Real T>
struct Tree {
  static constexpr int kLeaf = 32;
  static constexpr int kFanBits = 3;

  const Node<T>* nodes = nullptr;
  int heights = 0;
  std::array<index_t, 12> starts{};  ///< Of each height among an item's nodes; then their number.

  ZONO_INLINE const Node<T>& above(index_t item, index_t leaf, int height) const {
    return nodes[item * starts[heights] + starts[height] + (leaf >> kFanBits * height)];
  }
};

/// The neighbours of a point: all of its item, but for those that a tree shows to be out of reach.
template <Real T>
struct Pairs {
  /// An item's places are a multiple of the first, and with a tree of the second.
  static constexpr int kBlock = 16;
  static constexpr int kGroup = 64;

  index_t items;
  index_t own_places;
  index_t other_places;

  /// Few points would not fill the device, so their neighbours are dealt to several tasks.
  index_t parts = 1;

  Tree<T> tree{};
  const T* own_sketches = nullptr;

  /// For the peaks: a leaf near each group.
  const std::uint32_t* seeds = nullptr;

  /// log2 of a term that may be left out.
  T floor = 0;

  ZONO_INLINE index_t places_in_part() const {
    return round_up<index_t>(ceil_div(other_places, parts), Tree<T>::kLeaf);
  }
};

/// Differences of coordinates are multiplied by `scales`.
template <Real T>
void run(const CpuBackend& cpu, const Sweep<T>& sweep, const Window& window, const T* scales);
template <Real T>
void run(const CudaBackend& gpu, const Sweep<T>& sweep, const Window& window, const T* scales);

template <Real T>
void run(const CpuBackend& cpu, const Sweep<T>& sweep, const Pairs<T>& pairs);
template <Real T>
void run(const CudaBackend& gpu, const Sweep<T>& sweep, const Pairs<T>& pairs);

}  // namespace zono::lattice::exact
