#pragma once

#include <array>
#include <cstdint>

#include "core/math/pose.hpp"

namespace zono::align {

/// The rotations that are tried. Any other lies within about 14 degrees of one.
struct RotationGrid {
  static constexpr int kCount = 4096;
  static constexpr int kNeighbours = 6;

  std::array<Rotation, kCount> rotations;
  std::array<std::array<std::uint16_t, kNeighbours>, kCount> neighbours;
};

/// On the host. It is built on first use, and kept.
const RotationGrid& rotation_grid();

}  // namespace zono::align
