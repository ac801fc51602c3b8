#include "geodesic/cpu/tile_queue.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace zono::geodesic {
namespace {

/// The queue is held for less than a microsecond, which is less than a mutex takes to wake anyone.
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

std::uint64_t entry_of(const Visit& call) { return std::uint64_t{call.level} << 32 | call.tile; }

}  // namespace

TileQueue::TileQueue(const CpuBackend& cpu, const Course& course, const News& news)
    : cpu_(cpu),
      course_(course),
      tiles_in_problem_(static_cast<std::uint32_t>(course.grid.tile_count())),
      tiles_(course.problems * tiles_in_problem_) {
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
      std::ranges::for_each(calls, [&](const Visit& call) { request(call); });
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

void TileQueue::request(const Visit& call) {
  if (Tile& tile = tiles_[call.tile]; call.level < tile.waiting) {
    tile.waiting = call.level;
    if (!tile.is_running) {
      heap_.push(entry_of(call));
    }
  }
}

void TileQueue::release(std::uint32_t tile) {
  tiles_[tile].is_running = false;
  --running_;
  if (tiles_[tile].waiting != kIdle) {
    heap_.push(entry_of({tile, tiles_[tile].waiting}));
  }
}

Visit TileQueue::take() {
  while (!heap_.empty() && !is_paused_) {
    const Visit call{static_cast<std::uint32_t>(heap_.top()),
                     static_cast<Level>(heap_.top() >> 32)};
    heap_.pop();
    if (Tile& tile = tiles_[call.tile]; tile.waiting == call.level && !tile.is_running) {
      tile = {.is_running = true};
      ++running_;
      return call;
    }
  }
  return {0, kIdle};
}

void TileQueue::work(const Visitor& visit) {
  constexpr int kYieldsBeforeSleep = 2000;
  std::vector<Visit> calls;
  Visit current{0, kIdle};
  while (!has_ended_) {
    {
      const Spinning lock(is_locked_);
      if (current.level != kIdle) {
        std::ranges::for_each(calls, [&](const Visit& call) { request(call); });
        release(current.tile);
      }
      current = take();
      if (has_entries_ == heap_.empty()) {
        has_entries_ = !heap_.empty();
      }
      if (running_ == 0) {
        has_ended_ = true;
      }
    }
    cpu_.poll();
    if (current.level == kIdle) {
      for (int yields = 0; !has_entries_ && !has_ended_; ++yields) {
        cpu_.poll();
        yields < kYieldsBeforeSleep ? std::this_thread::yield()
                                    : std::this_thread::sleep_for(std::chrono::microseconds(100));
        yields = std::min(yields, kYieldsBeforeSleep);
      }
      continue;
    }
    Changes changes{};
    changes.clear(course_.grid, current.tile % tiles_in_problem_,
                  course_.audiences[course_.tile_of_medium(current.tile)]);
    calls.clear();
    if (const Level next = visit(current, changes); next != kIdle) {
      calls.push_back({current.tile, next});
    }
    collect_readers(current.tile, changes, calls);
    for (Visit& call : calls) {
      call.level = course_.takes_turns ? current.level + 1 : call.level;
    }
  }
}

bool TileQueue::drain(const Visitor& visit) {
  constexpr index_t kLeastTilesOfCore = 4;
  const index_t cores =
      std::clamp<index_t>(std::ssize(tiles_) / kLeastTilesOfCore, 1, CpuBackend::workers());
  has_ended_ = is_paused_ = false;
  cpu_.parallel_for(cores, 1, [&](index_t /*begin*/, index_t /*end*/) {
    try {
      work(visit);
    } catch (...) {
      has_ended_ = true;
      throw;
    }
  });
  return heap_.empty();
}

}  // namespace zono::geodesic
