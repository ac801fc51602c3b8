#pragma once

// A block's part of the image, and the words that hold its pixels' links.

#include "core/cuda_launch.cuh"
#include "image/diffusion/medium.hpp"

namespace zono::image {

/// A box of pixels with a halo around it. Its cells are numbered row-major, halo included.
template <int d>
struct Tile {
  static constexpr int kThreads = 512;
  static constexpr int kHalo = d == 2 ? 5 : 3;

  ZONO_INLINE static constexpr int side(int axis) {
    return axis >= d ? 1 : (d == 2 ? 64 : 8 << axis);
  }

  ZONO_INLINE static constexpr int halo(int axis) { return axis >= d ? 0 : kHalo; }
  ZONO_INLINE static constexpr int padded(int axis) { return side(axis) + 2 * halo(axis); }

  ZONO_INLINE static constexpr int cell_step(const Coordinates& offset) {
    return (offset[0] * padded(1) + offset[1]) * padded(2) + offset[2];
  }

  static constexpr int kPixels = side(0) * side(1) * side(2);
  static constexpr int kCells = padded(0) * padded(1) * padded(2);

  ZONO_INLINE static Coordinates counts(const Raster& raster) {
    Coordinates tiles;
    each<3>([&](int axis) { tiles[axis] = (raster.extents[axis] - 1) / side(axis) + 1; });
    return tiles;
  }
};

/// A link in 32 bits: 20 of conductance, one that tells whether the offset passes the halo, and 11
/// of the offset. Within the halo those are its step from cell to cell, and otherwise its digits.
template <int d>
class PackedLink {
 public:
  /// The conductance is a float with five bits of exponent, in this unit.
  static constexpr float kUnit = 0x1p107F;

  /// The offset that a word can hold on each axis.
  static constexpr int kLongest = d == 2 ? 31 : 7;

  ZONO_INLINE explicit PackedLink(std::uint32_t word = 0) : word_(word) {}

  /// For a conductance below 4000.
  ZONO_INLINE PackedLink(float conductance, const Coordinates& offset) {
    bool is_far = false;
    int digits = 0;
    each<d>([&](int axis) {
      is_far |= abs(offset[axis]) > Tile<d>::kHalo;
      digits = digits * kBase + offset[axis];
    });
    // An offset and its opposite make the same edges.
    const unsigned code = is_far ? kFar | abs(digits) : abs(Tile<d>::cell_step(offset));
    word_ = (std::bit_cast<std::uint32_t>(conductance / kUnit) + 0x80) >> 8 << 12 | code;
  }

  ZONO_INLINE std::uint32_t word() const { return word_; }
  ZONO_INLINE float conductance() const { return std::bit_cast<float>(word_ >> 4 & ~0xFFU); }
  ZONO_INLINE bool is_far() const { return (word_ & kFar) != 0; }
  ZONO_INLINE int cell_step() const { return word_ % kFar; }

  ZONO_INLINE Coordinates far_offset() const {
    Coordinates offset{};
    unsigned digits = word_ % kFar;
    each<d>([&](int from_last) {
      digits += kLongest;
      offset[d - 1 - from_last] = static_cast<int>(digits % kBase) - kLongest;
      digits /= kBase;
    });
    return offset;
  }

 private:
  static constexpr unsigned kFar = 1 << 11;
  static constexpr int kBase = 2 * (kLongest + 1);

  std::uint32_t word_;
};

}  // namespace zono::image
