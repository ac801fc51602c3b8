#pragma once

// Which tiles wait for a core. Low ones go first. Each core has a share of the tiles, with a heap
// and a lock of its own, and keeps to those while it is not ahead of the others.

#include <atomic>
#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

#include "geodesic/links.hpp"

namespace zono::geodesic {

/// The levels of what a visit to a tile has changed.
struct Changes {
  /// From how far the tile is read.
  Reach audience;

  /// Of the tile, and of its last point within it.
  Point position;
  Point last;

  Level lowest;

  /// The lowest that can be read from beyond each face.
  std::array<std::array<Level, 2>, kMaxDimension> faces;

  void clear(const TiledGrid<>& grid, std::uint32_t tile, const Reach& reach) {
    audience = reach;
    position = grid.position_of_tile(tile);
    lowest = kIdle;
    grid.axes.each([&](int axis) {
      last[axis] =
          lesser(grid.side(axis), grid.extents[axis] - (position[axis] << grid.side_bits[axis])) -
          1;
      faces[axis] = {kIdle, kIdle};
    });
  }

  /// Whether a point with this coordinate in the tile can be read from beyond a face.
  bool shows(int coordinate, int axis, int side) const {
    return static_cast<std::uint32_t>(side == 0 ? coordinate : last[axis] - coordinate) <
           audience.along[axis];
  }

  /// A bound below the changes that the tile at `to` can read.
  Level seen_from(const Point& to) const {
    Level level = lowest;
    std::uint32_t axes = 0;
    each<kMaxDimension>([&](int axis) {
      if (to[axis] != position[axis]) {
        level = greater(level, faces[axis][to[axis] > position[axis] ? 1 : 0]);
        ++axes;
      }
    });
    return axes <= audience.axes ? level : kIdle;
  }
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps cores off one cache line.
class TileQueue {
 public:
  /// Wakes the tiles that have news, and those that read them.
  TileQueue(const CpuBackend& cpu, const Course& course, const News& news);

  /// Adds the points of a tile that it changes, and returns the level at which it wants another
  /// visit, or `kIdle`.
  using Visitor = std::function<Level(const Visit& call, Changes& changes)>;

  /// Visits tiles on all cores until none waits, and then returns true; or until a pause.
  bool drain(const Visitor& visit);

  /// For a visitor: no more visits begin.
  void pause() { is_paused_ = true; }

  index_t tiles() const { return std::ssize(tiles_); }

 private:
  struct Tile {
    Level waiting = kIdle;

    /// Then it joins the heap only once its visit has ended.
    bool is_running = false;
  };

  struct alignas(64) Share {
    /// Guards the heap and the share's tiles.
    std::atomic_flag is_locked;

    /// Of the heap's first entry.
    std::atomic<Level> lowest = kIdle;

    /// Levels above tiles. An entry whose level is not its tile's any more is stale.
    std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> heap;

    void push(const Visit& call);
  };

  Share& share_of(std::uint32_t tile) { return shares_[homes_[tile]]; }

  void collect_readers(std::uint32_t tile, const Changes& changes, std::vector<Visit>& calls) const;
  void work(const Visitor& visit, std::size_t own_share);

  /// Tells whether that gave the tile one more visit to wait for.
  bool request(const Visit& call);

  void release(std::uint32_t tile);
  Visit take(std::size_t own_share);
  Visit take_from(Share& share);

  const CpuBackend& cpu_;
  const Course& course_;
  std::uint32_t tiles_in_problem_;
  std::vector<Tile> tiles_;
  std::vector<Share> shares_;

  /// The share of each tile.
  std::vector<std::uint16_t> homes_;

  std::atomic<bool> is_paused_ = false;

  /// At least the number of visits that wait or run, and 0 if there is none.
  alignas(64) std::atomic<index_t> unfinished_ = 0;
};

/// Adds a point of the tile that has changed.
template <class Axes = AnyDimension>
void add_change(Changes& changes, const TiledGrid<>& grid, Slot slot, Level level) {
  changes.lowest = lesser(changes.lowest, level);
  for (int axis = Axes(grid.axes())() - 1; axis >= 0; slot >>= grid.side_bits[axis--]) {
    const auto coordinate = static_cast<int>(slot & (grid.side(axis) - 1));
    for (int side = 0; side < 2; ++side) {
      Level& face = changes.faces[axis][side];
      face = changes.shows(coordinate, axis, side) ? lesser(face, level) : face;
    }
  }
}

/// Adds all that are flagged, a row along the last axis at a time.
template <class Value>
ZONO_INLINE void add_changes(Changes& changes, const TiledGrid<>& grid,
                             const std::array<bool, 1 << kCpuTileBits>& flags, const Value& value) {
  const int axis = grid.axes() - 1;
  const int side = grid.side(axis);
  for (int row = 0; row < std::ssize(flags); row += side) {
    const auto least_of = [&](int first, int end) {
      Level least = kIdle;
      for (int place = row + first; place < row + end; ++place) {
        least = lesser(least, flags[place] ? level_of(value(place)) : kIdle);
      }
      return least;
    };
    if (const Level least = least_of(0, side); least != kIdle) {
      const auto [before, after] = changes.faces[axis];
      add_change(changes, grid, row, least);
      const int margin =
          static_cast<int>(lesser<std::uint32_t>(changes.audience.along[axis], side));
      const int end = changes.last[axis] + 1;
      changes.faces[axis] = {lesser(before, least_of(0, margin)),
                             lesser(after, least_of(greater(end - margin, 0), end))};
    }
  }
}

}  // namespace zono::geodesic
