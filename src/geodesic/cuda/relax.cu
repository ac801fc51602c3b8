// The solver of the GPU. A block relaxes one tile at a time in shared memory, with a thread for
// each point, and then wakes the tiles that read what has changed.

#include <algorithm>
#include <limits>

#include "core/math/atomics.hpp"
#include "core/math/integers.hpp"
#include "geodesic/cuda/stencil.cuh"
#include "geodesic/cuda/worklist.cuh"

namespace zono::geodesic {
namespace {

static_assert(kTileSize == kBlockSize);

/// A launch ends after about 20 ms, so that the host can be interrupted.
constexpr long long kCyclesPerLaunch = 35'000'000;

/// The levels of what a visit has changed.
struct Changes {
  Reach readers;
  Level lowest_read;
  Level lowest;
  Level ceiling;

  /// The lowest that can be read from beyond each face.
  std::array<std::array<Level, 2>, kMaxDimension> faces;

  __device__ void clear(const Reach& of_tile) {
    readers = of_tile;
    lowest_read = lowest = kIdle;
    ceiling = 0;
    each<kMaxDimension, 2>([&](int axis, int side) { faces[axis][side] = kIdle; });
  }

  /// All threads call this, with `kIdle` if their point has not changed.
  __device__ void add(const TiledGrid<>& grid, Level level) {
    const auto lower = [](Level& cell, Level offered) {
      if (offered = least_in_warp(offered); lane_index() == 0) {
        atomicMin(&cell, offered);
      }
    };
    if (__all_sync(kWholeWarp, level == kIdle)) {
      return;
    }
    lower(lowest, level);
    const Point at = grid.position_in_tile(threadIdx.x);
    grid.axes.each([&](int axis) {
      const std::uint32_t depth = readers.along[axis];
      lower(faces[axis][0], at[axis] < depth ? level : kIdle);
      lower(faces[axis][1], grid.side(axis) - 1 - at[axis] < depth ? level : kIdle);
    });
  }

  /// A bound below the changes that the tile at `to` can read from the one at `from`.
  __device__ Level seen(const Point& from, const Point& to) const {
    Level level = lowest;
    std::uint32_t axes = 0;
    each<kMaxDimension>([&](int axis) {
      if (to[axis] != from[axis]) {
        level = max(level, faces[axis][to[axis] > from[axis] ? 1 : 0]);
        ++axes;
      }
    });
    return axes <= readers.axes ? level : kIdle;
  }
};

/// The last warps of a block wake other tiles, while the first looks for the next visit.
template <int kTerms>
constexpr int kMessengers = kTerms <= 6 ? 1 : 4;

/// Thread `messenger` of `messengers` calls this. The tile wakes itself too unless it has settled.
__device__ void wake_readers(const TiledGrid<>& grid, const Worklist& worklist, std::uint32_t tile,
                             const Changes& changes, bool has_settled, int messenger,
                             int messengers) {
  const Point position = grid.position_of_tile(tile);
  const Box box = tiles_around(grid, position, changes.readers);
  unsigned woken = 0;
  for (std::uint32_t i = messenger; i < box.size(); i += messengers) {
    const Point at = box[i];
    if (const std::uint32_t other = tile_at(grid, at); other != tile || !has_settled) {
      woken += worklist.request({other, changes.seen(position, at)}) ? 1 : 0;
    }
  }
  worklist.finish(woken);
}

/// The base is the level of the news. But a much lower front may arrive during the visit, and its
/// values must keep their digits too. All threads call this.
template <std::size_t kTerms>
__device__ double choose_base(const Visit& visit, double own,
                              const std::array<double, kTerms>& outside, Level& lowest_read) {
  constexpr double kMostRatio = 16;
  each<kTerms>([&](int k) { own = outside[k] < own ? outside[k] : own; });
  if (const Level level = least_in_warp(level_of(own)); lane_index() == 0) {
    atomicMin(&lowest_read, level);
  }
  __syncthreads();
  const double lowest = value_at(lowest_read);
  return std::fmin(value_at(visit.level), lowest + kMostRatio * std::abs(lowest));
}

template <Real T, int kTerms>
__device__ void relax_tile(const Problem<T>& problem, const Worklist& worklist, const Visit& visit,
                           std::array<TileValues<T>, 2>& tiles, Changes& changes) {
  const Slot slot = visit.tile << kTileBits | threadIdx.x;
  Stencil<T, kTerms> stencil(problem, slot);
  const double before = __ldcg(problem.values + slot);
  if (threadIdx.x == kWarpSize) {
    changes.clear(worklist.readers[visit.tile]);
  } else if (threadIdx.x == 0) {
    worklist.start(visit, kMessengers<kTerms>);
  }
  __syncthreads();
  const auto outside = stencil.read_outside(problem.values, visit.tile);
  const double base = choose_base(visit, before, outside, changes.lowest_read);
  stencil.prepare(outside, base);
  const T first = less_base<T>(before, base);
  tiles[0][threadIdx.x] = first;
  __syncthreads();

  T value = first;
  const auto sweep = [&](const TileValues<T>& from, TileValues<T>& to) {
    const bool has_fallen = stencil.lower(value, from, problem.scheme);
    to[threadIdx.x] = value;
    return any_in_block(has_fallen);
  };
  const int messenger = threadIdx.x - (kTileSize - kMessengers<kTerms> * kWarpSize);
  if (!sweep(tiles[0], tiles[1])) {
    if (messenger >= 0) {
      worklist.finish(0);
    }
    return;
  }
  bool has_settled = false;
  for (int sweeps = 1; sweeps < problem.most_sweeps && !has_settled; sweeps += 2) {
    has_settled = !sweep(tiles[1], tiles[0]) || !sweep(tiles[0], tiles[1]);
  }

  const double after = value < first ? std::fmin(__dadd_ru(base, value), before) : before;
  if (after < before) {
    __stcg(problem.values + slot, after);
  }
  changes.add(problem.grid, after < before ? level_of(after) : kIdle);
  const Level ceiling = greatest_in_warp(stencil.has_terms() ? level_of(after) : 0);
  if (lane_index() == 0) {
    atomicMax(&changes.ceiling, ceiling);
  }
  __syncthreads();
  if (threadIdx.x == kWarpSize) {
    __stcg(worklist.ceilings + visit.tile, changes.ceiling);
  }
  if (messenger >= 0) {
    wake_readers(problem.grid, worklist, visit.tile, changes, has_settled, messenger,
                 kMessengers<kTerms> * kWarpSize);
  }
}

/// Visits wait for memory more than they compute, so as many blocks as possible share a
/// multiprocessor.
template <Real T, int kTerms>
constexpr int kLeastBlocks = std::clamp<int>(256 / (28 + kTerms * (2 + sizeof(T))), 1, 4);

template <Real T, int kTerms>
__global__ __launch_bounds__(kTileSize, kLeastBlocks<T, kTerms>) void relax_kernel(
    Predecessor predecessor, const __grid_constant__ Problem<T> problem,
    const __grid_constant__ Worklist worklist) {
  predecessor.await();
  __shared__ std::array<TileValues<T>, 2> tiles;
  __shared__ Changes changes;
  __shared__ Visit next;
  const long long deadline = clock64() + kCyclesPerLaunch;
  if (threadIdx.x < tiles.size()) {
    tiles[threadIdx.x].back() = std::numeric_limits<T>::infinity();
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
    relax_tile<T, kTerms>(problem, worklist, visit, tiles, changes);
  }
}

/// Finds the level of each tile's lowest value. A warp takes a tile.
__global__ void lowest_kernel(Predecessor predecessor, index_t tiles, const double* values,
                              Level* lowest) {
  predecessor.await();
  if (const index_t tile = thread_index() / kWarpSize; tile < tiles) {
    Level level = kIdle;
    for (int place = lane_index(); place < kTileSize; place += kWarpSize) {
      const double value = values[tile * kTileSize + place];
      level = value == kUnreached ? level : min(level, level_of(value));
    }
    if (level = least_in_warp(level); lane_index() == 0) {
      lowest[tile] = level;
    }
  }
}

/// Makes each tile known to those that it reads, and wakes it if they have values already.
__global__ void enrol_kernel(Predecessor predecessor, TiledGrid<> grid, const Reach* reaches,
                             const Level* lowest, Worklist worklist) {
  predecessor.await();
  const index_t tile = thread_index() / kWarpSize;
  if (tile >= index_t{worklist.owners} * worklist.tiles_per_owner) {
    return;
  }
  Level level = kIdle;
  if (tile < grid.tile_count() && reaches[tile].axes > 0) {
    const Reach reach = reaches[tile];
    const Box box = tiles_around(grid, grid.position_of_tile(tile), reach);
    for (std::uint32_t i = lane_index(); i < box.size(); i += kWarpSize) {
      const std::uint32_t other = tile_at(grid, box[i]);
      Reach& readers = worklist.readers[other];
      grid.axes.each([&](int axis) { atomic_raise(readers.along[axis], reach.along[axis]); });
      atomic_raise(readers.axes, reach.axes);
      level = min(level, lowest[other]);
    }
    worklist.ceilings[tile] = kIdle;
  }
  if (level = least_in_warp(level); lane_index() == 0) {
    worklist.level(tile) = level;
    if (level != kIdle) {
      atomicAdd(worklist.unfinished, 1);
    }
  }
}

template <Real T>
auto* kernel_for(int terms) {
  if (terms <= 3) {
    return terms == 2 ? relax_kernel<T, 2> : relax_kernel<T, 3>;
  }
  if (terms <= 12) {
    return terms <= 6 ? relax_kernel<T, 6> : relax_kernel<T, 12>;
  }
  return relax_kernel<T, 21>;
}

/// A prime number of owners spreads every line and plane of tiles over all of them.
std::uint32_t prime_up_to(std::uint32_t limit) {
  for (std::uint32_t divisor = 2; divisor * divisor <= limit; ++divisor) {
    if (limit % divisor == 0) {
      --limit;
      divisor = 1;
    }
  }
  return limit;
}

/// Visits are short, so that neighbours hear of changes soon: a front crosses a tile in a few.
int most_sweeps(int dimension) { return std::max(11 - 2 * dimension, 3); }

}  // namespace

template <Real T>
void solve(const CudaBackend& gpu, const Graph<T>& graph, double* values) {
  const index_t tiles = graph.grid.tile_count();
  auto* const kernel = kernel_for<T>(graph.terms);
  int resident = 1;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, kTileSize, 0);
  const auto owners = static_cast<std::uint32_t>(
      std::min<index_t>(prime_up_to(resident * gpu.multiprocessors()), tiles));
  const index_t owned = round_up<index_t>(tiles, owners);

  auto levels = gpu.allocate<Level>(owned);
  auto lowest = gpu.allocate<Level>(tiles);
  auto ceilings = zeros<Level>(gpu, tiles);
  auto readers = zeros<Reach>(gpu, tiles);
  auto unfinished = zeros<unsigned long long>(gpu, 1);
  const Worklist worklist{.owners = owners,
                          .tiles_per_owner = static_cast<std::uint32_t>(owned / owners),
                          .levels = levels.data(),
                          .ceilings = ceilings.data(),
                          .readers = readers.data(),
                          .unfinished = unfinished.data()};
  launch(gpu, "geodesic.lowest", lowest_kernel, grid_for(tiles * kWarpSize), tiles, values,
         lowest.data());
  launch(gpu, "geodesic.enrol", enrol_kernel, grid_for(owned * kWarpSize), graph.grid,
         graph.reaches.data(), lowest.data(), worklist);

  const Problem<T> problem{graph.grid,
                           graph.scheme,
                           graph.terms,
                           graph.ends.data(),
                           graph.rates.data(),
                           values,
                           most_sweeps(graph.grid.axes())};
  do {
    launch(gpu, "geodesic.relax", kernel, {.blocks = owners}, problem, worklist);
  } while (fetch(gpu, unfinished.data()) > 0);
}

template void solve(const CudaBackend&, const Graph<float>&, double*);
template void solve(const CudaBackend&, const Graph<double>&, double*);

}  // namespace zono::geodesic
