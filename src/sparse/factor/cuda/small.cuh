#pragma once

// How a GPU's sweeps over the small supernodes share out their work.

#include <optional>

#include "sparse/factor/cuda/phases.cuh"
#include "sparse/factor/small_sweep.hpp"

namespace zono::sparse {

constexpr int kResidentBlocks = 3;
constexpr int kWarpBits = 5;

/// The uses that one team takes, and whether they are a piece.
struct Share {
  index_t position;
  std::uint32_t first_use;
  std::uint32_t end_use;
  index_t piece;

  /// Whether it is a whole column whose uses are left to its pieces.
  __device__ bool is_cut() const { return piece < 0 && end_use - first_use > kMaxWholeUses; }
};

/// First the pieces, which take longest; then the first of each `width` columns of the level.
__device__ inline Share share_of(const SmallSweep& sweep, const SmallLevel& level, index_t item,
                                 int width = 1) {
  if (item < level.pieces.count) {
    const Piece piece = sweep.pieces[level.pieces.first + item];
    return {piece.position, piece.first_use, piece.end_use, level.pieces.first + item};
  }
  const index_t position = level.positions.first + (item - level.pieces.count) * width;
  return {position, sweep.use_starts[position], sweep.use_starts[position + 1], -1};
}

__device__ inline index_t shares_in(const SmallLevel& level, int width = 1) {
  return level.uses == 0 ? 0 : level.pieces.count + static_cast<int>(level.positions.count) / width;
}

/// For `MemberPhases`, in a batch that fills the GPU. All members start at once, if there are warps
/// enough.
inline std::optional<Grid> grid_of_members(const CudaBackend& gpu, index_t members) {
  constexpr index_t kWarps = kBlockSize / kWarpSize;
  const index_t resident = index_t{kResidentBlocks} * gpu.multiprocessors();
  if (2 * members < resident) {
    return std::nullopt;
  }
  const index_t warps = std::clamp<index_t>(resident * kWarps / members, 1, kWarps);
  return Grid{members, static_cast<unsigned>(warps * kWarpSize)};
}

/// For `Phases`: all blocks that can run at once, or a warp for each row.
inline Grid grid_of_rows(const CudaBackend& gpu, index_t rows) {
  return {std::min(ceil_div<index_t>(rows, kBlockSize / kWarpSize),
                   index_t{kResidentBlocks} * gpu.multiprocessors())};
}

}  // namespace zono::sparse
