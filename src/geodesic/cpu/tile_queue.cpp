#include "geodesic/cpu/tile_queue.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace zono::geodesic {
namespace {

/// A share is held for less than a microsecond, which is less than a mutex takes to wake anyone.
class Spinning {
 public:
  explicit Spinning(std::atomic_flag& flag) : flag_(flag) {
    constexpr int kTriesPerYield = 4096;
    for (int tries = 1; flag.test(std::memory_order_relaxed) || flag.test_and_set(); ++tries) {
      if (tries % kTriesPerYield == 0) {
        std::this_thread::yield();
      }
    }
  }

  Spinning(const Spinning&) = delete;
  Spinning& operator=(const Spinning&) = delete;
  ~Spinning() { flag_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& flag_;
};

index_t cores_for(index_t tiles) {
  constexpr index_t kLeastTilesOfCore = 4;
  return std::clamp<index_t>(tiles / kLeastTilesOfCore, 1, CpuBackend::workers());
}

/// Blocks of tiles stay together, so that most of what a core reads is its own. The blocks are
/// scattered, so that every stretch of a front has some of all shares.
std::vector<std::uint16_t> homes_of(const Course& course, std::size_t shares) {
  constexpr std::uint32_t kGoldenRatio = 0x9E37'79B9;
  const TiledGrid<>& grid = course.grid;
  const int block_bits = grid.axes() == 2 ? 2 : 1;
  const auto tiles = static_cast<std::uint32_t>(grid.tile_count());
  std::vector<std::uint16_t> homes(course.problems * tiles);
  for (std::uint32_t tile = 0; tile < homes.size(); ++tile) {
    const Point position = grid.position_of_tile(tile % tiles);
    std::uint32_t block = tile / tiles;
    grid.axes.each(
        [&](int axis) { block = block * (grid.tiles[axis] | 1) + (position[axis] >> block_bits); });
    homes[tile] = static_cast<std::uint16_t>(std::uint32_t{block * kGoldenRatio} * shares >> 32);
  }
  return homes;
}

}  // namespace

TileQueue::TileQueue(const CpuBackend& cpu, const Course& course, const News& news)
    : cpu_(cpu),
      course_(course),
      tiles_in_problem_(static_cast<std::uint32_t>(course.grid.tile_count())),
      tiles_(course.problems * tiles_in_problem_),
      shares_(cores_for(std::ssize(tiles_))),
      homes_(homes_of(course, shares_.size())) {
  std::vector<Visit> calls;
  for (std::uint32_t tile = 0; tile < tiles_.size(); ++tile) {
    if (const Level level = ~news.inverted[tile]; level != kIdle) {
      Changes changes{};
      changes.clear(course.grid, tile % tiles_in_problem_,
                    course.audiences[course.tile_of_medium(tile)]);
      changes.lowest = level;
      changes.faces.fill({level, level});
      calls.assign(1, {tile, level});
      collect_readers(tile, changes, calls);
      unfinished_ += std::ranges::count_if(calls, [&](const Visit& call) { return request(call); });
    }
  }
}

void TileQueue::collect_readers(std::uint32_t tile, const Changes& changes,
                                std::vector<Visit>& calls) const {
  if (changes.lowest == kIdle) {
    return;
  }
  const Box box = tiles_around(course_.grid, changes.position, changes.audience);
  for (std::uint32_t i = 0; i < box.size(); ++i) {
    const Point at = box[i];
    const Visit call{tile - tile % tiles_in_problem_ + tile_at(course_.grid, at),
                     changes.seen_from(at)};
    if (call.level != kIdle && call.tile != tile &&
        course_.reaches[course_.tile_of_medium(call.tile)].axes > 0) {
      calls.push_back(call);
    }
  }
}

void TileQueue::Share::push(const Visit& call) {
  heap.push(std::uint64_t{call.level} << 32 | call.tile);
  lowest.store(static_cast<Level>(heap.top() >> 32), std::memory_order_relaxed);
}

bool TileQueue::request(const Visit& call) {
  Share& share = share_of(call.tile);
  const Spinning lock(share.is_locked);
  Tile& tile = tiles_[call.tile];
  if (call.level >= tile.waiting) {
    return false;
  }
  if (!tile.is_running) {
    share.push(call);
  }
  return std::exchange(tile.waiting, call.level) == kIdle;
}

void TileQueue::release(std::uint32_t tile) {
  Share& share = share_of(tile);
  const Spinning lock(share.is_locked);
  tiles_[tile].is_running = false;
  if (tiles_[tile].waiting != kIdle) {
    share.push({tile, tiles_[tile].waiting});
  }
}

Visit TileQueue::take_from(Share& share) {
  const Spinning lock(share.is_locked);
  Visit taken{0, kIdle};
  for (; !share.heap.empty(); share.heap.pop()) {
    const Visit call{static_cast<std::uint32_t>(share.heap.top()),
                     static_cast<Level>(share.heap.top() >> 32)};
    if (Tile& tile = tiles_[call.tile]; tile.waiting == call.level && !tile.is_running) {
      if (taken.level != kIdle) {
        share.lowest.store(call.level, std::memory_order_relaxed);
        return taken;
      }
      tile = {.is_running = true};
      taken = call;
    }
  }
  share.lowest.store(kIdle, std::memory_order_relaxed);
  return taken;
}

Visit TileQueue::take(std::size_t own_share) {
  Share* chosen = &shares_[own_share];
  const Level own = chosen->lowest.load(std::memory_order_relaxed);
  Level least = own;
  std::size_t lower_shares = 0;
  for (Share& share : shares_) {
    const Level level = share.lowest.load(std::memory_order_relaxed);
    lower_shares += level < own ? 1 : 0;
    if (level < least) {
      least = level;
      chosen = &share;
    }
  }
  const bool is_ahead = own == kIdle || 4 * lower_shares >= 3 * shares_.size();
  return least == kIdle ? Visit{0, kIdle} : take_from(is_ahead ? *chosen : shares_[own_share]);
}

void TileQueue::work(const Visitor& visit, std::size_t own_share) {
  constexpr int kYieldsBeforeSleep = 2000;
  std::vector<Visit> calls;
  int yields = 0;
  while (!is_paused_) {
    cpu_.poll();
    const Visit current = take(own_share);
    if (current.level == kIdle) {
      if (unfinished_ == 0) {
        return;
      }
      yields < kYieldsBeforeSleep ? std::this_thread::yield()
                                  : std::this_thread::sleep_for(std::chrono::microseconds(100));
      yields = std::min(yields + 1, kYieldsBeforeSleep);
      continue;
    }
    yields = 0;
    Changes changes{};
    changes.clear(course_.grid, current.tile % tiles_in_problem_,
                  course_.audiences[course_.tile_of_medium(current.tile)]);
    calls.clear();
    if (const Level next = visit(current, changes); next != kIdle) {
      calls.push_back({current.tile, next});
    }
    collect_readers(current.tile, changes, calls);
    // They are counted before another core can finish them.
    unfinished_ += std::ssize(calls);
    const auto is_in_vain = [&](const Visit& call) {
      return !request({call.tile, course_.takes_turns ? current.level + 1 : call.level});
    };
    const index_t in_vain = std::ranges::count_if(calls, is_in_vain);
    release(current.tile);
    unfinished_ -= in_vain + 1;
  }
}

bool TileQueue::drain(const Visitor& visit) {
  is_paused_ = false;
  cpu_.parallel_for(std::ssize(shares_), 1, [&](index_t share, index_t /*end*/) {
    try {
      work(visit, share);
    } catch (...) {
      is_paused_ = true;
      throw;
    }
  });
  return unfinished_ == 0;
}

}  // namespace zono::geodesic
