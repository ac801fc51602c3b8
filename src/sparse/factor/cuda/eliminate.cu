// Assembles and eliminates fronts on the GPU. A block holds one tile in its registers from its
// assembly to its last division, and writes it once.

#include <cuda_pipeline.h>

#include "core/cuda/launch.cuh"
#include "core/math/integers.hpp"
#include "sparse/factor/cuda/fragment.cuh"
#include "sparse/factor/cuda/tasks.cuh"
#include "sparse/factor/small_sweep.hpp"

namespace zono::sparse {
namespace {

constexpr int kFragments = kTile / kFragmentColumns;

/// The panel's columns are staged so many at a time, for the tile's rows and for its columns.
constexpr int kChunk = 16;

/// With this padding, the lanes that load a fragment use all banks.
using SharedColumn = double[kTile + 4];

struct Shared {
  /// Two stages of two chunks; later a diagonal tile.
  alignas(16) SharedColumn columns[kTile];
  Front front;
  const double* child_updates;

  /// Of the front's pivots.
  const double* signs;
};

/// Starts to copy `depth` of the panel's columns, and fills up to `padded_depth` with zeros.
__device__ void stage(const double* from, index_t stride, int rows, int depth, int padded_depth,
                      SharedColumn* to) {
  const int row = 2 * lane_index();
  for (int k = threadIdx.x / kWarpSize; k < padded_depth; k += kTileThreads / kWarpSize) {
    if (row < rows && k < depth) {
      __pipeline_memcpy_async(&to[k][row], from + k * stride + row, sizeof(double2));
    } else {
      *reinterpret_cast<double2*>(&to[k][row]) = {};
    }
  }
}

/// One step of substitution in a row of a fragment: column `c` becomes `value`, and the later ones
/// lose `value` times their weights.
__device__ void eliminate_column(double (&row)[2], int c, double value, double2 weights) {
  const int column = 2 * lane_in_quad();
  row[0] = column > c ? fma(-value, weights.x, row[0]) : (column == c ? value : row[0]);
  row[1] = column + 1 > c ? fma(-value, weights.y, row[1]) : (column + 1 == c ? value : row[1]);
}

/// With signs, the registers hold tiles of L S, so that only weights and stores need them.
template <bool kIsSigned>
class TileTask {
 public:
  __device__ TileTask(const Elimination& step, Shared& shared, int i, int j)
      : step_(step),
        shared_(shared),
        front_(shared.front),
        rows_(front_.span(i)),
        columns_(front_.span(j)),
        j_(j),
        is_diagonal_(i == j),
        of_rows_(front_, step.sweep.counters.data, front_.counters + i),
        of_columns_(front_, step.sweep.counters.data, front_.counters + j) {}

  __device__ void run() {
    const bool is_in_panel = j_ < front_.pivot_tiles();
    if (is_in_panel) {
      load_entries();
    }
    ZONO_NO_UNROLL
    for (int child = 0; child < front_.children; ++child) {
      add_update(child);
    }
    subtract_products(is_in_panel ? columns_.first : front_.pivots);
    if (is_in_panel) {
      divide();
      of_rows_.publish(j_ + 1);
    } else {
      store_update();
    }
  }

 private:
  __device__ static int warp_row() { return threadIdx.x / kWarpSize * kWarpRows; }
  __device__ static int row(int half) { return warp_row() + 8 * half + quad_index(); }
  __device__ static int column(int fragment, int i) {
    return fragment * kFragmentColumns + 2 * lane_in_quad() + i;
  }

  __device__ double with_sign(double value, int pivot) const {
    return kIsSigned ? value * __ldg(shared_.signs + pivot) : value;
  }

  __device__ double* in_panel(int row, int column) const {
    return step_.panels.data + front_.panel().at(row, column);
  }

  __device__ int panel_stride(int column) const {
    return static_cast<int>(front_.panel().stride(column));
  }

  /// How many of the warp's fragments hold anything.
  __device__ int fragments() const {
    const int width = is_diagonal_ ? min(columns_.count, warp_row() + kWarpRows) : columns_.count;
    return warp_row() < rows_.count ? ceil_div(width, kFragmentColumns) : 0;
  }

  /// Calls `body(entry, row, column)` for the thread's entries that lie inside the tile.
  template <class Body>
  __device__ void each_entry(const Body& body) {
    const int count = fragments();
    each<kFragments>([&](int f) {
      if (f < count) {
        each<2, 2>([&](int half, int i) {
          if (row(half) < rows_.count && column(f, i) < columns_.count) {
            body(tile_[f].at[half][i], row(half), column(f, i));
          }
        });
      }
    });
  }

  __device__ void load_entries() {
    const double* corner = in_panel(rows_.in_panel, columns_.first);
    const int stride = panel_stride(columns_.first);
    each_entry([&](double& entry, int r, int c) { entry = __ldcg(corner + (c * stride + r)); });
  }

  __device__ void store_update() {
    const int first = columns_.first - front_.pivots;
    const auto stride = static_cast<int>(front_.update().stride(first));
    double* corner = step_.updates.data + front_.update().at(rows_.first - front_.pivots, first);
    each_entry([&](double& entry, int r, int c) { corner[c * stride + r] = entry; });
  }

  /// Each entry fetches its own share of the child's update, so no two threads add to one place.
  __device__ void add_update(int child) {
    const std::int32_t* sources = front_.sources_of(child);
    const Front* giver = step_.sweep.fronts + front_.first_child + child;
    const Trapezoid update{__ldg(&giver->update_start),
                           round_up(__ldg(&giver->border), kAlignment)};
    const auto source = [&](Span span, int i) {
      return i < span.count ? __ldg(sources + span.first + i) : -1;
    };
    const int source_rows[2] = {source(rows_, row(0)), source(rows_, row(1))};
    int source_columns[kFragments][2];
    each<kFragments, 2>(
        [&](int f, int i) { source_columns[f][i] = source(columns_, column(f, i)); });
    if (!__any_sync(kWholeWarp, source_rows[0] >= 0 || source_rows[1] >= 0)) {
      return;
    }
    const double* updates = shared_.child_updates;
    each<kFragments, 2>([&](int f, int i) {
      const int c = source_columns[f][i];
      const double* entries = updates + update.column(max(c, 0));
      each<2>([&](int half) {
        const bool has_share = c >= 0 && source_rows[half] >= c;
        tile_[f].at[half][i] += has_share ? __ldg(entries + source_rows[half]) : 0;
      });
    });
  }

  __device__ SharedColumn* chunk_of(int k, bool for_columns) const {
    return shared_.columns + (k / kChunk % 2 * 2 + (for_columns && !is_diagonal_ ? 1 : 0)) * kChunk;
  }

  __device__ void stage_chunk(int k, int depth) {
    of_rows_.await(k / kTile + 1);
    of_columns_.await(k / kTile + 1);
    const double* first = in_panel(0, k);
    stage(first + rows_.in_panel, panel_stride(k), rows_.count, depth - k, kChunk,
          chunk_of(k, false));
    if (!is_diagonal_) {
      stage(first + columns_.in_panel, panel_stride(k), columns_.count, depth - k, kChunk,
            chunk_of(k, true));
    }
    __pipeline_commit();
  }

  /// Subtracts the products of the tile's rows and columns in the panel's first `depth` columns.
  __device__ void subtract_products(int depth) {
    const int count = fragments();
    for (int k = -kChunk; k < depth; k += kChunk) {
      __pipeline_wait_prior(0);
      __syncthreads();
      if (k + kChunk < depth) {
        stage_chunk(k + kChunk, depth);
      }
      if (k < 0 || count == 0) {
        continue;
      }
      const SharedColumn* left = chunk_of(k, false) + lane_in_quad();
      const SharedColumn* right = chunk_of(k, true) + lane_in_quad();
      each<kChunk / kFragmentDepth>([&](int step) {
        const int d = step * kFragmentDepth;
        if (k + d < depth) {
          const double upper = with_sign(-left[d][row(0)], k + d + lane_in_quad());
          const double lower = with_sign(-left[d][row(1)], k + d + lane_in_quad());
          each<kFragments>([&](int f) {
            if (f < count) {
              tile_[f].add_product(upper, lower, right[d][f * kFragmentColumns + quad_index()]);
            }
          });
        }
      });
    }
  }

  /// The warp that holds the 8 by 8 block on the diagonal at `base` factors it into shared memory.
  __device__ void factor_corner(int base) {
    const int half = base % kWarpRows / 8;
    double entries[2] = {half == 0 ? tile_[0].at[0][0] : tile_[0].at[1][0],
                         half == 0 ? tile_[0].at[0][1] : tile_[0].at[1][1]};
    each<kFragmentColumns>([&](int c) {
      const auto in_row = [&](int r) { return from_lane(entries[c % 2], r, c / 2); };
      const int index = columns_.first + base + c;
      const double pivot = with_sign(in_row(c), index);
      const double own = in_row(quad_index());
      const double2 weights = {in_row(2 * lane_in_quad()), in_row(2 * lane_in_quad() + 1)};
      const double reciprocal = pivot > 0 ? rsqrt(pivot) : 0;
      const double of_l = with_sign(reciprocal, index);
      eliminate_column(entries, c, quad_index() == c ? of_l : scaled(own, reciprocal),
                       {scaled(weights.x, of_l), scaled(weights.y, of_l)});
    });
    each<2>([&](int i) {
      const int c = base + column(0, i);
      shared_.columns[c][base + quad_index()] = with_sign(entries[i], columns_.first + c);
    });
  }

  /// Divides the first fragment by the transpose of the 8 by 8 block on the diagonal at `base`.
  __device__ void divide_fragment(int base) {
    each<kFragmentColumns>([&](int c) {
      const double* entries = shared_.columns[base + c] + base;
      const double2 weights = *reinterpret_cast<const double2*>(entries + 2 * lane_in_quad());
      each<2>([&](int half) {
        double(&own)[2] = tile_[0].at[half];
        const double value = from_lane(own[c % 2], quad_index(), c / 2);
        eliminate_column(own, c, scaled(value, entries[c]), weights);
      });
    });
  }

  /// Writes the first fragment to the panel, and for a diagonal tile to shared memory too.
  __device__ void store_fragment(int base) {
    double* corner = in_panel(rows_.in_panel, columns_.first);
    const int stride = panel_stride(columns_.first);
    each<2, 2>([&](int half, int i) {
      const int r = row(half);
      const int c = base + column(0, i);
      double value = with_sign(tile_[0].at[half][i], columns_.first + c);
      if (is_diagonal_ && r >= base + kFragmentColumns) {
        shared_.columns[c][r] = value;
      } else if (is_diagonal_ && r >= c) {
        value = shared_.columns[c][r];
      }
      if (r < rows_.count && c < columns_.count && (r >= c || !is_diagonal_)) {
        corner[c * stride + r] = value;
      }
    });
  }

  /// Takes the first fragment's part out of the others, and moves them up by one. The depth is
  /// summed in the order in which the lanes already hold the fragment's columns.
  __device__ void advance(int base) {
    const Fragment done = tile_[0];
    const int left = fragments() - base / kFragmentColumns;
    each<kFragments - 1>([&](int f) {
      tile_[f] = tile_[f + 1];
      if (f + 1 < left) {
        each<2>([&](int i) {
          const double* weights = shared_.columns[base + column(0, i)] + base + quad_index();
          tile_[f].add_product(-done.at[0][i], -done.at[1][i], weights[(f + 1) * kFragmentColumns]);
        });
      }
    });
  }

  /// Factors a diagonal tile, or divides another by the transpose of that factor.
  __device__ void divide() {
    const int width = round_up(columns_.count, kFragmentColumns);
    __syncthreads();
    if (!is_diagonal_) {
      of_columns_.await(j_ + 1);
      stage(in_panel(columns_.in_panel, columns_.first), panel_stride(columns_.first),
            columns_.count, columns_.count, width, shared_.columns);
      __pipeline_commit();
      __pipeline_wait_prior(0);
    }
    __syncthreads();
    ZONO_NO_UNROLL
    for (int base = 0; base < width; base += kFragmentColumns) {
      const bool has_work = base < fragments() * kFragmentColumns;
      if (is_diagonal_) {
        if (base / kWarpRows * kWarpRows == warp_row()) {
          factor_corner(base);
        }
        __syncthreads();
      }
      if (has_work) {
        divide_fragment(base);
        store_fragment(base);
      }
      if (is_diagonal_) {
        __syncthreads();
      }
      if (has_work) {
        advance(base);
      }
    }
  }

  const Elimination& step_;
  Shared& shared_;
  const Front& front_;
  const Span rows_;
  const Span columns_;
  const int j_;
  const bool is_diagonal_;
  DeviceCounter of_rows_;
  DeviceCounter of_columns_;
  Fragment tile_[kFragments];
};

template <bool kIsSigned>
__global__ __launch_bounds__(kTileThreads,
                             4) void eliminate_kernel(Predecessor predecessor,
                                                      const __grid_constant__ Elimination step,
                                                      index_t begin) {
  predecessor.await();
  __shared__ Shared shared;
  const Sweep& sweep = step.sweep;
  const auto [index, member] = draw_task(sweep, begin + blockIdx.x, sweep.members);
  const bool is_whole = index >= sweep.tile_count;
  const Task task = sweep.task(index);
  const Front& front = sweep.fronts[task.front];
  if (is_whole && front.is_split()) {
    return;
  }
  if (threadIdx.x == 0) {
    shared.front = of_member(front, member, step.panels, sweep.counters.stride);
    shared.front.update_start += member * step.updates.stride;
    shared.child_updates = step.child_updates.of(member);
    shared.signs = step.signs.of(member) + front.first_pivot;
  }
  __syncthreads();

  const int tiles = shared.front.tiles();
  for (int i = task.row, j = task.column; j < tiles;) {
    TileTask<kIsSigned>(step, shared, i, j).run();
    if (!is_whole) {
      break;
    }
    i = i + 1 < tiles ? i + 1 : ++j;
  }
}

}  // namespace

void run(const CudaBackend& gpu, const Elimination& step, index_t begin, index_t end) {
  const index_t members = step.sweep.members;
  launch(gpu, "sparse.eliminate",
         step.signs.data == nullptr ? eliminate_kernel<false> : eliminate_kernel<true>,
         {(end - begin) * members, kTileThreads}, step, begin * members);
}

}  // namespace zono::sparse
