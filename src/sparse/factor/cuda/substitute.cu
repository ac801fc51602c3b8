// Solves with the panels on the GPU. A block finds one tile of unknowns for one group of columns,
// which is as wide as a fragment, so the panel is read once for all of them.

#include <cuda_pipeline.h>

#include "core/cuda/launch.cuh"
#include "sparse/factor/cuda/fragment.cuh"
#include "sparse/factor/cuda/tasks.cuh"

namespace zono::sparse {
namespace {

static_assert(kGroupColumns == kFragmentColumns);
constexpr int kWarps = kTileThreads / kWarpSize;

/// A warp has the loads for a chunk of its sums' terms in flight. Long chunks wait less often, but
/// leave registers for fewer blocks on a multiprocessor.
constexpr int resident_blocks(int chunk) { return chunk == kTile ? 3 : 6; }

/// The triangle's unknowns are found so many at a time.
constexpr int kPivotsAtOnce = 4;

struct Shared {
  /// The lower triangle of a diagonal tile, by columns.
  double triangle[kTile * (kTile + 1) / 2];
  double unknowns[kGroupColumns][kTile + 4];
  Front front;

  /// The member's.
  double* x;
  double* carries;
  const double* child_carries;

  __device__ double& entry(int row, int column) {
    return triangle[column * (2 * kTile - 1 - column) / 2 + row];
  }
};

template <bool kForward, int kChunk>
class GroupSolver {
 public:
  __device__ GroupSolver(const Substitution& step, Shared& shared, int group)
      : step_(step),
        shared_(shared),
        front_(shared.front),
        first_column_(group * kGroupColumns),
        width_(min(step.columns - first_column_, kGroupColumns)),
        solved_(front_, step.sweep.counters.data,
                index_t{front_.counters} * step.groups() + group) {}

  /// Starts to fetch what no other task writes.
  __device__ void prepare(int tile) const {
    if (tile < front_.pivot_tiles()) {
      stage_triangle(front_.span(tile));
    }
  }

  __device__ void solve(int tile) {
    const Span own = front_.span(tile);
    const int pivot_tiles = front_.pivot_tiles();
    const bool has_pivots = tile < pivot_tiles;
    Fragment sums;
    if (warp_row() < own.count) {
      sums = right_hand_side(own, has_pivots);
      if constexpr (kForward) {
        for (int k = 0; k < min(tile, pivot_tiles); ++k) {
          subtract_tile(own, front_.span(k), k + 1, sums);
        }
      } else {
        for (int k = front_.tiles() - 1; k > tile; --k) {
          subtract_tile(own, front_.span(k), pivot_tiles - k, sums);
        }
      }
    }
    if (!has_pivots) {
      const index_t first = front_.border_before + own.first - front_.pivots;
      each_entry(own, [&](int half, int i, int r, int c) {
        row_of(shared_.carries, first + r)[c] = sums.at[half][i];
      });
      return;
    }
    each_entry(own,
               [&](int half, int i, int r, int c) { shared_.unknowns[c][r] = sums.at[half][i]; });
    __pipeline_wait_prior(0);
    __syncthreads();
    for (int c = threadIdx.x / kWarpSize; c < width_; c += kWarps) {
      solve_triangle(own, c);
    }
    solved_.publish(kForward ? tile + 1 : pivot_tiles - tile);
  }

 private:
  __device__ static int warp_row() { return threadIdx.x / kWarpSize * kWarpRows; }
  __device__ static int row(int half) { return warp_row() + 8 * half + quad_index(); }

  template <class T>
  __device__ T* row_of(T* table, index_t row) const {
    return table + (row * step_.columns + first_column_);
  }

  /// Calls `body(half, i, row, column)` for the thread's entries of the fragment that are in use.
  template <class Body>
  __device__ void each_entry(Span own, const Body& body) const {
    each<2, 2>([&](int half, int i) {
      if (const int c = 2 * lane_in_quad() + i; row(half) < own.count && c < width_) {
        body(half, i, row(half), c);
      }
    });
  }

  __device__ void stage_triangle(Span own) const {
    const double* corner = step_.panels.data + front_.panel().at(own.in_panel, own.first);
    const auto stride = static_cast<int>(front_.panel().stride(own.first));
    const int padded = round_up(own.count, kPivotsAtOnce);
    for (int c = threadIdx.x / kWarpSize; c < padded; c += kWarps) {
      for (int r = c + lane_index(); r < padded; r += kWarpSize) {
        if (r < own.count) {
          __pipeline_memcpy_async(&shared_.entry(r, c), corner + (c * stride + r), sizeof(double));
        } else {
          shared_.entry(r, c) = 0;
        }
      }
    }
    __pipeline_commit();
  }

  __device__ Fragment right_hand_side(Span own, bool has_pivots) const {
    Fragment sums;
    each_entry(own, [&](int half, int i, int r, int c) {
      double sum = has_pivots ? row_of(shared_.x, front_.first_pivot + own.first + r)[c] : 0;
#pragma unroll 2
      for (int child = 0; kForward && child < front_.children; ++child) {
        const int source = __ldg(front_.sources_of(child) + own.first + r);
        const index_t first = __ldg(&step_.sweep.fronts[front_.first_child + child].border_before);
        sum += source < 0 ? 0 : __ldg(row_of(shared_.child_carries, first + source) + c);
      }
      sums.at[half][i] = sum;
    });
    return sums;
  }

  /// Subtracts the terms of the unknowns in `other`, which are there once `needed` tiles are
  /// solved.
  __device__ void subtract_tile(Span own, Span other, int needed, Fragment& sums) {
    constexpr int kSteps = kChunk / kFragmentDepth;
    const int column = kForward ? other.first : own.first;
    const double* corner =
        step_.panels.data + front_.panel().at(kForward ? own.in_panel : other.in_panel, column);
    const auto stride = static_cast<int>(front_.panel().stride(column));
    const bool is_border = !kForward && other.first >= front_.pivots;
    const std::int32_t* border_rows = front_.border_rows + (other.first - front_.pivots);
    const double* x = row_of(shared_.x, is_border ? 0 : front_.first_pivot + other.first) +
                      min(quad_index(), width_ - 1);
    for (int first = 0; first < other.count; first += kChunk) {
      const auto term = [&](int step) { return first + step * kFragmentDepth + lane_in_quad(); };
      double entries[kSteps][2];
      each<kSteps, 2>([&](int step, int half) {
        const int offset =
            kForward ? term(step) * stride + row(half) : row(half) * stride + term(step);
        const bool is_inside = term(step) < other.count && row(half) < own.count;
        entries[step][half] = is_inside ? __ldg(corner + offset) : 0;
      });
      // Terms and columns past the end repeat the last, so that no load is behind a branch.
      int positions[kSteps];
      each<kSteps>([&](int step) { positions[step] = min(term(step), other.count - 1); });
      if (is_border) {
        each<kSteps>([&](int step) { positions[step] = __ldg(border_rows + positions[step]); });
      }
      solved_.await(needed);
      double unknowns[kSteps];
      each<kSteps>([&](int step) { unknowns[step] = x[index_t{positions[step]} * step_.columns]; });
      // Two chains of products are half as long.
      Fragment odd;
      each<kSteps>([&](int step) {
        (step % 2 == 0 ? sums : odd)
            .add_product(entries[step][0], entries[step][1], -unknowns[step]);
      });
      each<2, 2>([&](int half, int i) { sums.at[half][i] += odd.at[half][i]; });
    }
  }

  /// One warp substitutes in one column, with two rows to a lane. A shuffle takes much longer than
  /// a product, so each lane solves for a few pivots at once by itself. Rows that are solved go on
  /// to collect nonsense, which spares a test.
  __device__ void solve_triangle(Span own, int column) const {
    double* const unknowns = shared_.unknowns[column];
    const auto row_of_lane = [](int half) { return lane_index() + half * kWarpSize; };
    const auto weight = [&](int r, int pivot) {
      return kForward ? shared_.entry(r, pivot) : shared_.entry(pivot, r);
    };
    double values[2];
    each<2>([&](int half) {
      values[half] = row_of_lane(half) < own.count ? unknowns[row_of_lane(half)] : 0;
    });
    __syncwarp();
    const int groups = ceil_div(own.count, kPivotsAtOnce);
#pragma unroll 1
    for (int turn = 0; turn < groups; ++turn) {
      const int first = (kForward ? turn : groups - 1 - turn) * kPivotsAtOnce;
      const auto pivot = [&](int i) { return first + (kForward ? i : kPivotsAtOnce - 1 - i); };
      const double held = first < kWarpSize ? values[0] : values[1];
      double solved[kPivotsAtOnce];
      each<kPivotsAtOnce>([&](int i) { solved[i] = __shfl_sync(kWholeWarp, held, pivot(i)); });
      each<kPivotsAtOnce>([&](int i) {
        solved[i] *= shared_.entry(pivot(i), pivot(i));
        each<kPivotsAtOnce>([&](int later) {
          if (later > i) {
            solved[later] = fma(-weight(pivot(later), pivot(i)), solved[i], solved[later]);
          }
        });
        each<2>([&](int half) {
          values[half] = fma(-weight(row_of_lane(half), pivot(i)), solved[i], values[half]);
        });
      });
      if (lane_index() == 0) {
        each<kPivotsAtOnce>([&](int i) { unknowns[pivot(i)] = solved[i]; });
      }
    }
    __syncwarp();
    for (int r = lane_index(); r < own.count; r += kWarpSize) {
      row_of(shared_.x, front_.first_pivot + own.first + r)[column] = unknowns[r];
    }
  }

  const Substitution& step_;
  Shared& shared_;
  const Front& front_;
  const int first_column_;
  const int width_;
  DeviceCounter solved_;
};

template <bool kForward, int kChunk>
__global__ __launch_bounds__(kTileThreads, resident_blocks(kChunk)) void substitute_kernel(
    Predecessor predecessor, const __grid_constant__ Substitution step) {
  // While the level before is at work, a block finds its task.
  if (!step.follows_level) {
    predecessor.await();
  }
  __shared__ Shared shared;
  const Sweep& sweep = step.sweep;
  const unsigned groups = step.groups();
  const auto [index, turn] = draw_task(sweep, blockIdx.x, sweep.members * groups);
  const bool is_whole = index >= sweep.tile_count;
  const Task task = sweep.task(index);
  const Front& front = sweep.fronts[task.front];
  if (is_whole && front.is_split()) {
    return;
  }
  if (const index_t member = turn / groups; threadIdx.x == 0) {
    shared.front = of_member(front, member, step.panels, sweep.counters.stride / groups);
    shared.x = step.x.of(member);
    shared.carries = step.carries.of(member);
    shared.child_carries = step.child_carries.of(member);
  }
  __syncthreads();

  GroupSolver<kForward, kChunk> solver(step, shared, turn % groups);
  const int tiles = kForward ? shared.front.tiles() : shared.front.pivot_tiles();
  for (int i = 0; i < (is_whole ? tiles : 1); ++i) {
    const int tile = is_whole ? (kForward ? i : tiles - 1 - i) : task.row;
    solver.prepare(tile);
    if (i == 0) {
      predecessor.await_and_admit_next();
    }
    solver.solve(tile);
  }
}

template <int kChunk>
auto* kernel_for(const Substitution& step) {
  return step.is_forward ? substitute_kernel<true, kChunk> : substitute_kernel<false, kChunk>;
}

}  // namespace

void run(const CudaBackend& gpu, const Substitution& step) {
  const index_t blocks = step.sweep.tasks() * step.sweep.members * step.groups();
  const bool has_room = blocks <= index_t{resident_blocks(kTile)} * gpu.multiprocessors();
  auto* const kernel = has_room ? kernel_for<kTile>(step) : kernel_for<kTile / 2>(step);
  launch(gpu, "sparse.substitute", kernel, {blocks, kTileThreads}, step);
}

}  // namespace zono::sparse
