#pragma once

// For each rotation of a grid, the pairs of samples whose normals then agree vote for the
// translation that joins them.

#include <cstdint>

#include "align/rotations.hpp"
#include "align/search.hpp"

namespace zono::align {

/// For each cell of directions, a bit for each target sample whose normal is near it. The cells
/// are squares on three faces of a cube.
struct Directions {
  static constexpr int kSide = 32;
  static constexpr int kCells = 3 * kSide * kSide;
  static constexpr int kWords = kTargetSamples / 32;

  ZONO_INLINE static int cell_of(const Vector3& normal) {
    const int face = main_axis(normal);
    const auto place = [&, scale = 0.5 * kSide / normal.select(face)](int axis) {
      return lesser(static_cast<int>(scale * normal.select(axis % 3) + 0.5 * kSide), kSide - 1);
    };
    return (face * kSide + place(face + 1)) * kSide + place(face + 2);
  }

  ZONO_INLINE static Vector3 centre_of(int cell) {
    const auto coordinate = [](int place) { return (2.0 * place + 1) / kSide - 1; };
    const Vector3 on_face = {1, coordinate(cell / kSide % kSide), coordinate(cell % kSide)};
    const int shift = 3 - cell / kSide / kSide;
    return inverse_root(squared_norm(on_face)) * Vector3{on_face.select(shift % 3),
                                                         on_face.select((shift + 1) % 3),
                                                         on_face.select((shift + 2) % 3)};
  }
};

/// The bins of translations. 31 a side leave room in a block's 64 KiB.
struct Bins {
  static constexpr int kSide = 31;
  static constexpr double kPerUnit = 8;
  static constexpr int kFractionBits = 8;

  /// In fractions of a bin.
  struct alignas(16) Place {
    std::array<int, 3> at;
  };

  ZONO_INLINE static Place place_of(const Vector3& position, double offset = 0) {
    Place place;
    each<3>([&](int axis) {
      place.at[axis] =
          static_cast<int>((kPerUnit * position[axis] + offset) * (1 << kFractionBits));
    });
    return place;
  }

  /// For the block of 2 x 2 x 2 bins that starts at the given one.
  ZONO_INLINE static Candidate candidate(const Rotation& rotation, int votes, int x, int y, int z) {
    const auto shift = [&](int bin) { return votes > 0 ? (bin + 1 - 0.5 * kSide) / kPerUnit : 0; };
    return {{rotation, {shift(x), shift(y), shift(z)}}, static_cast<double>(votes)};
  }
};

/// All of it lies on the device.
struct Election {
  Surface source;
  const RotationGrid* grid;

  /// The words of `Directions`.
  const std::uint32_t* matches;

  /// Of the target's samples, from the corner of the bins.
  const Bins::Place* places;

  /// For each rotation, the block of bins with the most votes.
  Candidate* results;
};

void tally(const CpuBackend& cpu, const Election& election);
void tally(const CudaBackend& gpu, const Election& election);

}  // namespace zono::align
