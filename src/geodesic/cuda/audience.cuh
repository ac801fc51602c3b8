#pragma once

// The tiles that read the one in a block, and the changes that each of them can see. A lone warp
// takes about five cycles for an instruction while the others wait, so all that can be is worked
// out beforehand, and by one lane for each axis.

#include "geodesic/cuda/worklist.cuh"

namespace zono::geodesic {

constexpr int kTileSize = 1 << kGpuTileBits;
static_assert(kTileSize == kBlockSize);

/// What `Audience` needs of a grid.
struct Tiling {
  explicit Tiling(const TiledGrid<>& grid) : grid(grid), count(grid.tile_count()) {
    std::uint32_t stride = 1;
    int shift = 0;
    for (int axis = grid.axes() - 1; axis >= 0; --axis) {
      axes[axis] = {Divisor(stride), Divisor(grid.tiles[axis]), shift};
      stride *= grid.tiles[axis];
      shift += grid.side_bits[axis];
    }
  }

  struct Axis {
    Divisor stride;
    Divisor tiles;

    /// Of its coordinate within a slot.
    int shift;
  };

  TiledGrid<> grid;
  Divisor count;
  std::array<Axis, kMaxDimension> axes{};
};

/// The lowest levels of what a visit has changed: all of it, and what can be read from beyond each
/// face. Each warp has a column.
class Faces {
 public:
  static constexpr int kWhole = 0;

  /// Inverted: the highest level of news that could change the tile again.
  static constexpr int kCeiling = 1;

  __device__ static int face(int axis, int side) { return 2 + 2 * axis + side; }

  /// Each lane has the row of its number.
  __device__ void write(Level level) {
    if (lane_index() < kRows) {
      rows_[lane_index()][threadIdx.x / kWarpSize] = level;
    }
  }

  __device__ Level read(int row) const {
    const Row levels = rows_[row];
    Level least = levels[0];
    each<kWarps>([&](int warp) { least = min(least, levels[warp]); });
    return least;
  }

  /// The row of the lane's number.
  __device__ Level read_own() const { return read(min(lane_index(), kRows - 1)); }

 private:
  static constexpr int kRows = 2 + 2 * kMaxDimension;
  static constexpr int kWarps = kTileSize / kWarpSize;

  struct alignas(16) Row : std::array<Level, kWarps> {};

  std::array<Row, kRows> rows_;
};

/// Lies in shared memory.
class Audience {
 public:
  /// One thread calls this for each axis. `tile` counts within its problem.
  __device__ void survey(const Tiling& tiling, std::uint32_t tile, const Reach& reach, int axis) {
    const TiledGrid<>& grid = tiling.grid;
    const auto [stride, tiles, shift] = tiling.axes[axis];
    const int position = tiles.divide(stride.divide(tile).quotient).remainder;
    const int side = grid.side(axis);
    const int last = min(side, grid.extents[axis] - position * side) - 1;
    const std::uint32_t along = reach.along[axis];
    const int depth = min(along, side);
    const auto [low, high] = tiles_along(grid, axis, position, along);
    rims_[axis] = {(side - 1) << shift, depth << shift, (last - depth) * (1 << shift)};
    spans_[axis] = {Divisor(high - low + 1), low, position};
    if (axis == 0) {
      most_axes_ = reach.axes;
    }
  }

  /// All threads call this, with `kIdle` if their point has not changed.
  __device__ void report(int axes, Level level, Level ceiling, Faces& faces) const {
    Level own = kIdle;
    const auto add = [&](int row, Level offered) {
      const Level least = least_in_warp(offered);
      own = lane_index() == row ? least : own;
    };
    add(Faces::kWhole, level);
    add(Faces::kCeiling, ~ceiling);
    const int axes_with_changes = __any_sync(kWholeWarp, level != kIdle) ? axes : 0;
#pragma unroll 1
    for (int axis = 0; axis < axes_with_changes; ++axis) {
      const Rim rim = rims_[axis];
      const int coordinate = threadIdx.x & rim.mask;
      add(Faces::face(axis, 0), coordinate < rim.low ? level : kIdle);
      add(Faces::face(axis, 1), coordinate > rim.high ? level : kIdle);
    }
    faces.write(own);
  }

  struct Reader {
    /// Within the problem, and with a bound below the changes that it can read.
    Visit call;

    bool is_own;
    bool exists;
  };

  /// A whole warp calls this, each lane with its row of the `Faces`.
  __device__ Reader reader(const TiledGrid<>& grid, std::uint32_t number, Level face) const {
    Visit call{0, __shfl_sync(kWholeWarp, face, Faces::kWhole)};
    std::uint32_t moves = 0;
#pragma unroll 1
    for (int axis = 0; axis < grid.axes(); ++axis) {
      const Span span = spans_[axis];
      const auto [rest, digit] = span.count.divide(number);
      const int at = span.first + digit;
      const int row = at == span.own ? Faces::kWhole : Faces::face(axis, at > span.own ? 1 : 0);
      call = {call.tile * grid.tiles[axis] + wrapped_tile(grid, axis, at),
              max(call.level, __shfl_sync(kWholeWarp, face, row))};
      moves += at == span.own ? 0 : 1;
      number = rest;
    }
    call.level = moves <= most_axes_ && number == 0 ? call.level : kIdle;
    return {call, moves == 0, number == 0};
  }

 private:
  /// The points that other tiles read lie below `low` or above `high`, in these bits of a slot.
  struct alignas(16) Rim {
    int mask;
    int low;
    int high;
  };

  /// The readers' positions.
  struct alignas(16) Span {
    Divisor count;
    int first;
    int own;
  };

  std::array<Rim, kMaxDimension> rims_;
  std::array<Span, kMaxDimension> spans_;
  std::uint32_t most_axes_;
};

}  // namespace zono::geodesic
