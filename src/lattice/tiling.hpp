#pragma once

#include <algorithm>
#include <cstdint>

#include "core/math/integers.hpp"
#include "lattice/points.hpp"

namespace zono::lattice {

/// Slots come in groups of this many. The points of a group are consecutive, and start at its first
/// slot.
constexpr int kGroup = 32;

/// The points of one tile.
struct Patch {
  index_t first;
  index_t row_stride;
  int rows;
  int columns;
  int width_bits;

  /// -1 beyond the edge.
  ZONO_INLINE index_t point(int place) const {
    const int row = place >> width_bits;
    const int column = place - (row << width_bits);
    return row < rows && column < columns ? first + row * row_stride + column : -1;
  }

  /// How many points the group that starts at `place` has.
  ZONO_INLINE int group_size(int place) const {
    const int row = place >> width_bits;
    const int column = place - (row << width_bits);
    return row < rows ? std::clamp(columns - column, 0, int{kGroup}) : 0;
  }
};

/// Cuts points into the tiles that one block or task works on. Neighbouring points share most of
/// their corners, so the tiles of an image are patches; otherwise they are runs of the list.
/// *Slots* number the places in all tiles, including those that hang over the edge.
class Tiling {
 public:
  Tiling() = default;

  /// Tiles have 2^size_bits slots, and patches 2^width_bits columns.
  template <Real T>
  Tiling(const Points<T>& points, int size_bits, int width_bits)
      : columns_(points.count), size_bits_(size_bits), width_bits_(size_bits) {
    constexpr index_t kLeastPatches = 4;  // Along each axis, so that few slots hang over.
    const index_t width = points.grid[0];
    if (points.grid_axes > 1 && width >= kLeastPatches << width_bits &&
        points.count / width >= kLeastPatches << (size_bits - width_bits)) {
      rows_ = points.count / width;
      columns_ = width;
      width_bits_ = width_bits;
    }
    tiles_across_ = ceil_div(columns_, index_t{1} << width_bits_);
  }

  bool operator==(const Tiling&) const = default;

  ZONO_INLINE int tile_size() const { return 1 << size_bits_; }
  index_t tiles() const { return tiles_across_ * ceil_div(rows_, index_t{1} << height_bits()); }
  index_t slots() const { return tiles() << size_bits_; }
  ZONO_INLINE index_t tile_of(index_t slot) const { return slot >> size_bits_; }
  ZONO_INLINE int place_of(index_t slot) const {
    return static_cast<int>(slot) & (tile_size() - 1);
  }
  ZONO_INLINE index_t slot(index_t tile, int place) const { return (tile << size_bits_) + place; }

  ZONO_INLINE Patch patch(index_t tile) const {
    if (rows_ == 1) {
      const index_t first = tile << size_bits_;
      return {first, 0, 1, at_most(columns_ - first, size_bits_), size_bits_};
    }
    const index_t down = tile / tiles_across_;
    const index_t row = down << height_bits();
    const index_t column = (tile - down * tiles_across_) << width_bits_;
    return {.first = row * columns_ + column,
            .row_stride = columns_,
            .rows = at_most(rows_ - row, height_bits()),
            .columns = at_most(columns_ - column, width_bits_),
            .width_bits = width_bits_};
  }

  /// -1 beyond the edge.
  ZONO_INLINE index_t point(index_t slot) const {
    return patch(tile_of(slot)).point(place_of(slot));
  }

 private:
  ZONO_INLINE int height_bits() const { return size_bits_ - width_bits_; }

  ZONO_INLINE static int at_most(index_t count, int bits) {
    return static_cast<int>(std::min<index_t>(count, 1 << bits));
  }

  index_t rows_ = 1;
  index_t columns_ = 0;
  index_t tiles_across_ = 0;
  int size_bits_ = 0;
  int width_bits_ = 0;
};

}  // namespace zono::lattice
