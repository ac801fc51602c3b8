#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "sparse/matrix/symmetric.hpp"

namespace zono::sparse {

constexpr int kGridAxes = 3;

/// A point, extents or distances on a grid. A grid of fewer axes has leading extents of 1.
using Triple = std::array<std::int32_t, kGridAxes>;

ZONO_INLINE index_t volume(const Triple& extents) {
  return index_t{extents[0]} * extents[1] * extents[2];
}

ZONO_INLINE Triple point_at(std::uint32_t index, const Triple& extents) {
  const std::uint32_t line = index / extents[2];
  const std::uint32_t plane = line / extents[1];
  return {static_cast<std::int32_t>(plane), static_cast<std::int32_t>(line - plane * extents[1]),
          static_cast<std::int32_t>(index - line * extents[2])};
}

/// A grid whose points are a matrix's rows, and how far along each axis an entry can join two.
struct Stencil {
  Triple extents;
  Triple reach;

  /// Whether the grid is flat and entries join each point only to its four nearest.
  bool is_cross = false;

  /// Those along which entries join points, and that are long enough to be cut.
  int long_axes() const {
    int count = 0;
    for (int axis = 0; axis < kGridAxes; ++axis) {
      count += reach[axis] > 0 && extents[axis] >= index_t{reach[axis]} + 2 ? 1 : 0;
    }
    return count;
  }

  /// How far apart the rows of an entry can be.
  index_t bandwidth() const {
    return (index_t{reach[0]} * extents[1] + reach[1]) * extents[2] + reach[2];
  }
};

/// A grid on which the matrix is compact enough to be cut by planes: `hint` if it is one, else one
/// that the offsets of the columns suggest.
template <class AnyBackend>
std::optional<Stencil> find_stencil(const AnyBackend& backend, const Structure& structure,
                                    const Shape& hint);

}  // namespace zono::sparse
