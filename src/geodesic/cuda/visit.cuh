#pragma once

// How a GPU brings values to a fixed point. A block relaxes one tile at a time in shared memory,
// with a thread for each point, and then wakes the tiles that read what has changed.
//
// What a thread does is a `Worker`. It is made from its `Job`, a problem and a slot, and has:
//   read_around(all, own)  once the visit has begun, reads what it needs of other tiles
//   update(value, tile)    tells whether it has changed the value
//   warps_read()           a bit for each warp whose values it reads
//   level(value)           of a value that has changed
//   ceiling(value)         the highest level of news that could change it again

#include <algorithm>

#include "core/math/integers.hpp"
#include "geodesic/cuda/worklist.cuh"
#include "geodesic/links.hpp"

namespace zono::geodesic {

constexpr int kTileSize = 1 << kGpuTileBits;
static_assert(kTileSize == kBlockSize);

/// The last value is always zero, and stands for the ends that lie elsewhere.
template <class Value>
using TileValues = std::array<Value, kTileSize + 1>;

/// What one sweep writes, and the next reads.
template <class Worker>
struct Sweep {
  TileValues<typename Worker::Value> values;
  alignas(8) std::array<std::uint8_t, kTileSize / kWarpSize> changed_warps;
};

/// A byte for each warp of the block that any lane names by its bit.
__device__ inline std::uint64_t bytes_of_warps(unsigned warps) {
  std::uint64_t bytes = 0;
  each<kTileSize / kWarpSize>([&](int warp) {
    bytes |= std::uint64_t{__any_sync(kWholeWarp, warps >> warp & 1) != 0} << 8 * warp;
  });
  return bytes;
}

template <class Worker>
struct Relaxation {
  Course course;
  typename Worker::Job job;
  typename Worker::Value* values;
  int most_sweeps;
};

/// All threads call this, with `kIdle` if their point has not changed.
__device__ inline void add_changes(Changes& changes, const TiledGrid<>& grid, Level level) {
  const auto lower = [](Level& cell, Level offered) {
    if (offered = least_in_warp(offered); lane_index() == 0) {
      atomicMin(&cell, offered);
    }
  };
  if (__all_sync(kWholeWarp, level == kIdle)) {
    return;
  }
  lower(changes.lowest, level);
  const Point at = grid.position_in_tile(threadIdx.x);
  grid.axes.each([&](int axis) {
    each<2>([&](int side) {
      lower(changes.faces[axis][side], changes.shows(at, axis, side) ? level : kIdle);
    });
  });
}

/// Thread `messenger` of `messengers` calls this. The tile wakes itself too unless it has settled.
__device__ inline void wake_readers(const TiledGrid<>& grid, const Worklist& worklist,
                                    std::uint32_t tile, const Changes& changes, bool has_settled,
                                    int messenger, int messengers) {
  const std::uint32_t first = tile - tile_at(grid, changes.position);
  const Box box = tiles_around(grid, changes.position, changes.audience);
  unsigned woken = 0;
  for (std::uint32_t i = messenger; i < box.size(); i += messengers) {
    const Point at = box[i];
    if (const std::uint32_t other = first + tile_at(grid, at); other != tile || !has_settled) {
      woken += worklist.request({other, changes.seen_from(at)}, other == tile) ? 1 : 0;
    }
  }
  worklist.finish(woken);
}

template <class Worker>
__device__ void visit_tile(const Relaxation<Worker>& task, const Worklist& worklist,
                           const Visit& visit, std::array<Sweep<Worker>, 2>& tiles,
                           Changes& changes, Level& ceiling) {
  const TiledGrid<>& grid = task.course.grid;
  const auto tiles_in_problem = static_cast<std::uint32_t>(grid.tile_count());
  const std::uint32_t problem = visit.tile / tiles_in_problem;
  const std::uint32_t tile = visit.tile - problem * tiles_in_problem;
  const Slot slot = tile << kGpuTileBits | threadIdx.x;
  auto* const values = task.values + (index_t{visit.tile - tile} << kGpuTileBits);
  auto value = values[slot];
  if (threadIdx.x == 0) {
    worklist.start(visit, Worker::kMessengers);
  }
  Worker worker(task.course, task.job, problem, slot);
  tiles[0].values[threadIdx.x] = value;
  if (threadIdx.x == kWarpSize) {
    changes.clear(grid, tile, task.course.audiences[task.course.is_shared ? tile : visit.tile]);
    ceiling = 0;
  }
  __syncthreads();
  worker.read_around(values, value);

  // A warp rests unless the last sweep has changed itself or one that it reads.
  const int warp = threadIdx.x / kWarpSize;
  const std::uint64_t watched = bytes_of_warps(worker.warps_read() | 1U << warp);
  std::uint64_t changed = watched;
  bool has_changed = false;
  const auto sweep = [&](const Sweep<Worker>& from, Sweep<Worker>& to) {
    bool changes_now = false;
    if ((changed & watched) != 0) {
      changes_now = worker.update(value, from.values);
      to.values[threadIdx.x] = value;
      has_changed |= changes_now;
    }
    if (const bool any_does = __any_sync(kWholeWarp, changes_now); lane_index() == 0) {
      to.changed_warps[warp] = any_does;
    }
    __syncthreads();
    changed = *reinterpret_cast<const std::uint64_t*>(to.changed_warps.data());
    return changed != 0;
  };
  // The last warps wake other tiles, while the first looks for the next visit.
  const int messenger = threadIdx.x - (kTileSize - Worker::kMessengers * kWarpSize);
  if (!sweep(tiles[0], tiles[1])) {
    if (messenger >= 0) {
      worklist.finish(0);
    }
    return;
  }
  bool has_settled = false;
  for (int sweeps = 1; sweeps < task.most_sweeps && !has_settled; sweeps += 2) {
    has_settled = !sweep(tiles[1], tiles[0]) || !sweep(tiles[0], tiles[1]);
  }

  if (has_changed) {
    values[slot] = value;
  }
  const bool takes_turns = task.course.takes_turns;
  const Level level = takes_turns ? visit.level + 1 : worker.level(value);
  add_changes(changes, grid, has_changed ? level : kIdle);
  if (const Level highest = greatest_in_warp(worker.ceiling(value)); lane_index() == 0) {
    atomicMax(&ceiling, highest);
  }
  __syncthreads();
  if (threadIdx.x == kWarpSize) {
    __stcg(worklist.ceilings + visit.tile, takes_turns ? kIdle : ceiling);
  }
  if (messenger >= 0) {
    wake_readers(grid, worklist, visit.tile, changes, has_settled, messenger,
                 Worker::kMessengers * kWarpSize);
  }
}

template <class Worker>
__global__ __launch_bounds__(kTileSize, Worker::kLeastBlocks) void relax_kernel(
    Predecessor predecessor, const __grid_constant__ Relaxation<Worker> task,
    const __grid_constant__ Worklist worklist) {
  // A launch ends after about 20 ms, so that the host can be interrupted.
  constexpr long long kCyclesPerLaunch = 35'000'000;
  predecessor.await();
  __shared__ std::array<Sweep<Worker>, 2> tiles;
  __shared__ Changes changes;
  __shared__ Level ceiling;
  __shared__ Visit next;
  const long long deadline = clock64() + kCyclesPerLaunch;
  if (threadIdx.x < tiles.size()) {
    tiles[threadIdx.x].values.back() = {};
  }
  while (true) {
    if (threadIdx.x < kWarpSize) {
      if (const Visit found = worklist.next_visit(deadline); threadIdx.x == 0) {
        next = found;
      }
    }
    __syncthreads();
    const Visit visit = next;
    if (visit.level == kIdle) {
      return;
    }
    visit_tile(task, worklist, visit, tiles, changes, ceiling);
  }
}

/// Owns a `Worklist`, in which the tiles that have news wait, and those that read them.
class Agenda {
 public:
  Agenda(const CudaBackend& gpu, const Course& course, const News& news, int resident_blocks);

  const Worklist& worklist() const { return worklist_; }

 private:
  Array<Level, 1> levels_;
  Array<Level, 1> ceilings_;
  Array<unsigned long long, 1> unfinished_;
  Worklist worklist_;
};

template <class Worker>
void relax(const CudaBackend& gpu, const Relaxation<Worker>& task, const News& news) {
  int resident = 1;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, relax_kernel<Worker>, kTileSize, 0);
  const Agenda agenda(gpu, task.course, news, resident * gpu.multiprocessors());
  const Worklist& worklist = agenda.worklist();
  do {
    launch(gpu, "geodesic.relax", relax_kernel<Worker>, {.blocks = worklist.owners}, task,
           worklist);
  } while (fetch(gpu, worklist.unfinished) > 0);
}

}  // namespace zono::geodesic
