#pragma once

// A block's part of the image, and the words that hold its pixels' links.

#include "core/cuda/launch.cuh"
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

/// A link that stays within the halo, in 32 bits: 20 of conductance, and 12 of its step from cell
/// to cell.
class PackedLink {
 public:
  /// The conductance is a float with five bits of exponent, in this unit. It must be below 4000.
  static constexpr float kUnit = 0x1p107F;

  PackedLink() = default;
  __device__ explicit PackedLink(std::uint32_t word) : word_(word) {}
  __device__ PackedLink(float conductance, unsigned step)
      : word_((std::bit_cast<std::uint32_t>(conductance * (1 / kUnit)) + 0x80) >> 8 << 12 | step) {}

  __device__ std::uint32_t word() const { return word_; }
  __device__ float conductance() const { return std::bit_cast<float>(word_ >> 4 & ~0xFFU); }
  __device__ int step() const { return word_ & 0xFFF; }

 private:
  std::uint32_t word_ = 0;
};

}  // namespace zono::image
