#pragma once

// How a GPU brings values to a fixed point. A block relaxes one tile at a time in shared memory,
// with a thread for each point.
//
// What a thread does is a `Worker`. It is made from its `Job` and a `Seat`, which only
// starts its loads, and has:
//   read_around(all, tile) once the visit has begun, reads what it needs of other tiles
//   update(value, tile)    tells whether it has changed the value
//   level(value)           of a value that has changed
//   ceiling(value)         the highest level of news that could change it again

#include <algorithm>

#include "geodesic/cuda/messenger.cuh"
#include "geodesic/links.hpp"

namespace zono::geodesic {

/// The last value is the worker's `elsewhere()`, and stands for the ends that lie elsewhere.
template <class Value>
using TileValues = std::array<Value, kTileSize + 1>;

__device__ inline bool is_in_one_tile(Slot a, Slot b) { return (a ^ b) < kTileSize; }

/// A thread's point.
struct Seat {
  Slot slot;

  /// Counted through all problems.
  index_t row;
};

template <class Worker>
struct Relaxation {
  Course course;
  typename Worker::Job job;
  typename Worker::Value* values;
  int most_sweeps;
  Tiling tiling{course.grid};
};

template <class Worker>
class Visitor {
 public:
  using Value = typename Worker::Value;

  struct Shared {
    /// A sweep reads one and writes the other.
    std::array<TileValues<Value>, 2> tiles;

    std::array<Report, 2> reports;
    Visit first;
  };

  __device__ Visitor(const Relaxation<Worker>& task, const Worklist& worklist, Shared& shared)
      : task_(task), worklist_(worklist), shared_(shared) {
    if (threadIdx.x < shared.tiles.size()) {
      shared.tiles[threadIdx.x].back() = Worker::elsewhere();
    }
  }

  __device__ void run() {
    Report* report = shared_.reports.data();
    for (Visit next = await_work(); next.level != kIdle; next = await_work()) {
      while (next.level != kIdle) {
        visit(next, *report);
        hand_over();
        next = report->next();
        report = &shared_.reports[report == shared_.reports.data() ? 1 : 0];
      }
    }
    if (threadIdx.x == 0) {
      report->call.level = kIdle;
    }
    hand_over();
  }

 private:
  /// Until the block has work, all is done or time is up.
  __device__ Visit await_work() {
    if (threadIdx.x < kWarpSize) {
      Visit found{0, kIdle};
      for (bool is_done = false; found.level == kIdle && !is_done && !deadline_.has_passed();) {
        const unsigned long long left = atomic_read(*worklist_.unfinished);
        found = worklist_.lowest();
        is_done = __any_sync(kWholeWarp, left == 0);
      }
      if (threadIdx.x == 0) {
        shared_.first = found;
        if (found.level != kIdle) {
          atomicAdd(worklist_.unfinished, Worklist::kHold);
        }
      }
    }
    wait_for_tile();
    return shared_.first;
  }

  __device__ void visit(const Visit& call, Report& report) {
    const Course& course = task_.course;
    const std::uint32_t tile = task_.tiling.count.divide(call.tile).remainder;
    const Slot slot = tile << kGpuTileBits | threadIdx.x;
    Value* values = task_.values + (index_t{call.tile - tile} << kGpuTileBits);
    asm("" : "+l"(values));  // Or each address would be worked out from the start.
    __builtin_assume(__isGlobal(values));
    Value value = values[slot];
    Worker worker(course, task_.job, {slot, index_t{call.tile} << kGpuTileBits | threadIdx.x});
    if (const int axis = kTileSize - 1 - threadIdx.x; axis < course.grid.axes()) {
      const Reach& reach = course.audiences[course.is_shared ? tile : call.tile];
      report.audience.survey(task_.tiling, tile, reach, axis);
    } else if (threadIdx.x == 0) {
      report.call = call;
      report.was_waiting = worklist_.claim(call.tile);
    }
    shared_.tiles[0][threadIdx.x] = value;
    wait_for_tile();
    worker.read_around(values, shared_.tiles[0]);

    const auto sweep = [&](int from) {
      const bool changes = worker.update(value, shared_.tiles[from]);
      shared_.tiles[1 - from][threadIdx.x] = value;
      return any_in_tile(changes);
    };
    const Value before = value;
    bool has_settled = false;
#pragma unroll 1
    for (int sweeps = 0; sweeps < task_.most_sweeps && !has_settled; sweeps += 2) {
      has_settled = !sweep(0) || !sweep(1);
    }

    const bool has_changed = value != before;
    if (has_changed) {
      values[slot] = value;
    }
    const Level level = course.takes_turns ? call.level + 1 : worker.level(value);
    report.audience.report(course.grid.axes(), has_changed ? level : kIdle,
                           course.takes_turns ? kIdle : worker.ceiling(value), report.faces);
    if (threadIdx.x == 0) {
      report.has_settled = has_settled;
    }
  }

  const Relaxation<Worker>& task_;
  const Worklist& worklist_;
  Shared& shared_;
  Deadline deadline_;
};

template <class Worker>
__global__ __launch_bounds__(kThreadsOfVisit, Worker::kLeastBlocks) void relax_kernel(
    Predecessor predecessor, const __grid_constant__ Relaxation<Worker> task,
    const __grid_constant__ Worklist worklist) {
  predecessor.await();
  __shared__ typename Visitor<Worker>::Shared shared;
  if (threadIdx.x < kTileSize) {
    Visitor<Worker>(task, worklist, shared).run();
  } else {
    Messenger(task.tiling, worklist).run(shared.reports);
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
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, relax_kernel<Worker>, kThreadsOfVisit,
                                                0);
  const Agenda agenda(gpu, task.course, news, resident * gpu.multiprocessors());
  const Worklist& worklist = agenda.worklist();
  do {
    launch(gpu, "geodesic.relax", relax_kernel<Worker>, {worklist.owners.value(), kThreadsOfVisit},
           task, worklist);
  } while (fetch(gpu, worklist.unfinished) > 0);
}

}  // namespace zono::geodesic
