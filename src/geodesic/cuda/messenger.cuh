#pragma once

// A block has one warp more than a tile needs. While the others go on to their next visit, it wakes
// the tiles that read what the last one has changed, and then looks for the visit after that.

#include "geodesic/cuda/audience.cuh"

namespace zono::geodesic {

constexpr int kThreadsOfVisit = kTileSize + kWarpSize;

/// Barriers for the threads of the tile, and one for them and the messenger.
__device__ inline void wait_for_tile() {
  asm volatile("bar.sync 1, %0;" ::"n"(kTileSize) : "memory");
}

__device__ inline bool any_in_tile(bool says_yes) {
  int answer = 0;
  asm volatile(
      "{.reg .pred p; setp.ne.s32 p, %1, 0; bar.red.or.pred p, 1, %2, p; selp.s32 %0, 1, 0, p;}"
      : "=r"(answer)
      : "r"(static_cast<int>(says_yes)), "n"(kTileSize)
      : "memory");
  return answer != 0;
}

/// Once would do, but racecheck then reports hazards across a barrier that has two call sites.
__device__ inline void hand_over() {
  asm volatile("bar.sync 2, %0; bar.sync 2, %0;" ::"n"(kThreadsOfVisit) : "memory");
}

/// What a visit hands over. A block has two, which take turns.
struct Report {
  Audience audience;
  Faces faces;

  /// `kIdle` as its level ends the launch.
  Visit call;
  bool was_waiting;
  bool has_settled;

  /// The lowest of the block's tiles that waited during it, and whether the launch's time is up.
  Visit rival;
  bool is_late;

  /// `kIdle` as its level sends the block back to the list.
  __device__ Visit next() const {
    const Visit again{call.tile, has_settled ? kIdle : faces.read(Faces::kWhole)};
    return is_late ? Visit{0, kIdle} : again.level < rival.level ? again : rival;
  }
};

class Messenger {
 public:
  __device__ Messenger(const Tiling& tiling, const Worklist& worklist)
      : tiling_(tiling), worklist_(worklist) {}

  __device__ void run(std::array<Report, 2>& reports) {
    const Deadline deadline;
    Visit next{0, kIdle};
    for (int turn = 0;; turn = 1 - turn) {
      Report& report = reports[turn];
      const Visit rival = next.level == kIdle ? next : worklist_.lowest(next.tile);
      if (const bool is_late = deadline.has_passed(); lane_index() == 0) {
        report.rival = rival;
        report.is_late = is_late;
      }
      hand_over();
      if (report.call.level == kIdle) {
        return;
      }
      next = report.next();
      wake_readers(report, next.level != kIdle && next.tile == report.call.tile);
      balance_ -= report.was_waiting && lane_index() == 0 ? 1 : 0;
      if (next.level == kIdle) {
        release_hold();
      }
    }
  }

 private:
  /// The tile wakes itself too, unless it has settled or is visited next.
  __device__ void wake_readers(const Report& report, bool is_next) {
    const std::uint32_t tile = report.call.tile;
    const std::uint32_t first_of_problem = tile - tiling_.count.divide(tile).remainder;
    const bool wakes_itself = !report.has_settled && !is_next;
    const Level face = report.faces.read_own();
    if (lane_index() == Faces::kCeiling) {
      __stcg(worklist_.ceilings + tile, ~face);
    }
    bool has_more = __shfl_sync(kWholeWarp, face, Faces::kWhole) != kIdle;
    for (std::uint32_t i = lane_index(); has_more; i += kWarpSize) {
      auto [call, is_own, exists] = report.audience.reader(tiling_.grid, i, face);
      call.tile += first_of_problem;
      const bool sees = call.level != kIdle && (is_own ? wakes_itself : call.tile != tile);
      const Level ceiling = sees && !is_own ? __ldcg(worklist_.ceilings + call.tile) : kIdle;
      if (i < kWarpSize) {
        cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_device);
      }
      balance_ += sees && call.level <= ceiling && worklist_.request(call) ? 1 : 0;
      has_more = __all_sync(kWholeWarp, exists);
    }
  }

  __device__ void release_hold() {
    if (const long long balance = sum_in_warp(balance_); lane_index() == 0) {
      atomicAdd(worklist_.unfinished, balance - Worklist::kHold);
    }
    balance_ = 0;
  }

  const Tiling& tiling_;
  const Worklist& worklist_;

  /// The tiles that this lane has woken since the block took its hold, less those that it took.
  int balance_ = 0;
};

}  // namespace zono::geodesic
