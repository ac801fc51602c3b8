#pragma once

// Which tiles wait for a core. The lowest goes first.

#include <atomic>
#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

#include "geodesic/links.hpp"

namespace zono::geodesic {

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

  void collect_readers(std::uint32_t tile, const Changes& changes, std::vector<Visit>& calls) const;
  void work(const Visitor& visit);

  // These need the lock.
  void request(const Visit& call);
  void release(std::uint32_t tile);
  Visit take();

  const CpuBackend& cpu_;
  const Course& course_;
  std::uint32_t tiles_in_problem_;
  std::vector<Tile> tiles_;

  /// Levels above tiles. An entry whose level is not its tile's any more is stale.
  std::priority_queue<std::uint64_t, std::vector<std::uint64_t>, std::greater<>> heap_;
  int running_ = 0;

  /// Idle cores watch these, apart from the lines that busy ones write.
  alignas(64) std::atomic<bool> has_entries_ = false;
  std::atomic<bool> has_ended_ = false;
  std::atomic<bool> is_paused_ = false;
  alignas(64) std::atomic_flag is_locked_;
};

/// Adds a point of the tile that has changed.
inline void add_change(Changes& changes, const TiledGrid<>& grid, Slot slot, Level level) {
  changes.lowest = lesser(changes.lowest, level);
  const Point at = grid.position_in_tile(slot);
  for (int axis = 0; axis < grid.axes(); ++axis) {
    for (int side = 0; side < 2; ++side) {
      Level& face = changes.faces[axis][side];
      face = changes.shows(at, axis, side) ? lesser(face, level) : face;
    }
  }
}

}  // namespace zono::geodesic
