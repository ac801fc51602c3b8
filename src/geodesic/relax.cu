// The solver of the GPU. A block relaxes one tile at a time in shared memory, with a thread for
// each point, and then wakes the tiles that read what has changed.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "geodesic/agenda.cuh"

namespace zono::geodesic {
namespace {

static_assert(kTileSize == kBlockSize);

/// A launch ends after about 20 ms, so that the host can be interrupted.
constexpr long long kCyclesPerLaunch = 35'000'000;

template <Real T>
struct Problem {
  TiledGrid<> grid;
  Scheme scheme;
  int terms;
  const Ends* ends;
  const T* rates;
  double* values;
  int most_sweeps;
  unsigned long long* stats;
};

/// A tile's values, less a base near them: so float32 keeps its digits however far the front has
/// come. The last is always infinite, and stands for the ends that lie elsewhere.
template <Real T>
using TileValues = std::array<T, kTileSize + 1>;

/// One point's terms, in registers.
template <Real T, int kTerms>
class Stencil {
 public:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  __device__ Stencil(const Problem<T>& problem, Slot slot) {
    each<kTerms>([&](int k) {
      const index_t place = place_of_term(slot, k, problem.terms);
      const bool exists = k < problem.terms;
      ends_[k] = exists ? problem.ends[place] : Ends{{kNoSlot, kNoSlot}};
      rates_[k] = exists ? problem.rates[place] : 0;
    });
  }

  /// Reads the ends in other tiles, which stay as they are during the visit.
  __device__ void read_outside(const double* values, std::uint32_t tile, double base) {
    each<kTerms>([&](int k) {
      std::array<double, 2> outside;
      each<2>([&](int side) {
        Slot& end = ends_[k].slots[side];
        const bool is_inside = end >> kTileBits == tile;
        outside[side] = is_inside || end == kNoSlot ? kUnreached : __ldcg(values + end);
        end = is_inside ? end % kTileSize : kTileSize;
      });
      outside_[k] = static_cast<T>((outside[0] < outside[1] ? outside[0] : outside[1]) - base);
      lengths_[k] = quotient(1, rates_[k]);
      shortest_ = lesser(shortest_, lengths_[k]);
    });
  }

  __device__ bool has_terms() const { return shortest_ != kInfinity; }

  /// Takes one step of Newton's method on the root of the sum of squares. That is convex, so the
  /// value never falls below the solution, and the terms need no sorting.
  __device__ bool lower(T& value, const TileValues<T>& tile, Scheme scheme) const {
    std::array<T, kTerms> upwind;
    T bound = value;
    each<kTerms>([&](int k) {
      upwind[k] = lesser(outside_[k], lesser(tile[ends_[k].slots[0]], tile[ends_[k].slots[1]]));
      bound = lesser(bound, upwind[k] + lengths_[k]);
    });
    T squares = 0;
    T slope = 0;
    each<kTerms>([&](int k) {
      const T rise = positive_part((bound - upwind[k]) * rates_[k]);
      squares += rise * rise;
      slope += rise * rates_[k];
    });
    if (squares > 1 && scheme == Scheme::kUpwind) {
      bound -= quotient(squares - quick_root(squares), slope);
    }
    // A fall is measured against the step, so that what is ignored does not add up along a path.
    constexpr T kTolerance = std::is_same_v<T, float> ? 1e-5 : 1e-10;
    const T slack = kTolerance * shortest_ + std::numeric_limits<T>::epsilon() * std::abs(bound);
    const bool falls = value - bound > slack;
    value = falls ? bound : value;
    return falls;
  }

 private:
  /// For numbers of at most 1. NaN, from two points that are not yet reached, gives 0.
  __device__ static T positive_part(T x) {
    if constexpr (std::is_same_v<T, float>) {
      return __saturatef(x);
    } else {
      return x > 0 ? x : 0;
    }
  }

  __device__ static T quotient(T dividend, T divisor) {
    if constexpr (std::is_same_v<T, float>) {
      return __fdividef(dividend, divisor);
    } else {
      return dividend / divisor;
    }
  }

  std::array<Ends, kTerms> ends_;
  std::array<T, kTerms> rates_;
  std::array<T, kTerms> lengths_;
  std::array<T, kTerms> outside_;
  T shortest_ = kInfinity;
};

/// The levels of what a visit has changed.
struct Changes {
  Level lowest;
  Level ceiling;

  /// The lowest that can be read from beyond each face.
  std::array<std::array<Level, 2>, kMaxDimension> faces;

  __device__ void clear() {
    lowest = kIdle;
    ceiling = 0;
    each<kMaxDimension, 2>([&](int axis, int side) { faces[axis][side] = kIdle; });
  }

  /// All threads call this, with `kIdle` if their point has not changed.
  __device__ void add(const TiledGrid<>& grid, const Reach& readers, Level level) {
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
  __device__ Level seen(const Point& from, const Point& to, const Reach& readers) const {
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

/// The tile wakes itself too unless it has settled.
__device__ void wake_readers(const TiledGrid<>& grid, const Agenda& agenda, std::uint32_t tile,
                             const Reach& readers, const Changes& changes, bool has_settled) {
  const Point position = grid.position_of_tile(tile);
  const Box box = tiles_around(grid, position, readers);
  for (std::uint32_t i = threadIdx.x; i - lane_index() < box.size(); i += kTileSize) {
    Visit visit{0, kIdle};
    if (i < box.size()) {
      const Point other = box[i];
      visit.tile = tile_at(grid, other);
      if (visit.tile != tile || !has_settled) {
        visit.level = changes.seen(position, other, readers);
      }
    }
    agenda.request(visit);
  }
}

template <Real T, int kTerms>
__device__ void relax_tile(const Problem<T>& problem, const Agenda& agenda, const Visit& visit,
                           std::array<TileValues<T>, 2>& tiles, Changes& changes) {
  const Slot slot = visit.tile << kTileBits | threadIdx.x;
  Stencil<T, kTerms> stencil(problem, slot);
  const double before = __ldcg(problem.values + slot);
  if (threadIdx.x == 0) {
    changes.clear();
    agenda.start(visit);
  }
  const double base = value_at(visit.level);
  const auto first = static_cast<T>(before - base);
  tiles[0][threadIdx.x] = first;
  __syncthreads();
  stencil.read_outside(problem.values, visit.tile, base);

  T value = first;
  const auto sweep = [&](const TileValues<T>& from, TileValues<T>& to) {
    const bool has_fallen = stencil.lower(value, from, problem.scheme);
    to[threadIdx.x] = value;
    return any_in_block(has_fallen);
  };
  if (problem.stats && threadIdx.x == 0) {
    atomicAdd(problem.stats, 1);
  }
  if (!sweep(tiles[0], tiles[1])) {
    return;
  }
  const Reach readers = agenda.readers[visit.tile];
  bool has_settled = false;
  int sweeps = 1;
  for (; sweeps < problem.most_sweeps && !has_settled; sweeps += 2) {
    has_settled = !sweep(tiles[1], tiles[0]) || !sweep(tiles[0], tiles[1]);
  }
  if (problem.stats && threadIdx.x == 0) {
    atomicAdd(problem.stats + 1, 1);
    atomicAdd(problem.stats + 2, sweeps);
  }

  const double after = value < first ? std::fmin(base + value, before) : before;
  if (after < before) {
    __stcg(problem.values + slot, after);
  }
  changes.add(problem.grid, readers, after < before ? level_of(after) : kIdle);
  const Level ceiling = greatest_in_warp(stencil.has_terms() ? level_of(after) : 0);
  if (lane_index() == 0) {
    atomicMax(&changes.ceiling, ceiling);
  }
  __syncthreads();
  if (threadIdx.x == kTileSize - 1) {
    __stcg(agenda.ceilings + visit.tile, changes.ceiling);
  }
  wake_readers(problem.grid, agenda, visit.tile, readers, changes, has_settled);
}

template <Real T, int kTerms>
__global__ __launch_bounds__(kTileSize) void relax_kernel(
    const __grid_constant__ Problem<T> problem, const __grid_constant__ Agenda agenda) {
  __shared__ std::array<TileValues<T>, 2> tiles;
  __shared__ Changes changes;
  __shared__ Visit next;
  const long long deadline = clock64() + kCyclesPerLaunch;
  if (threadIdx.x < tiles.size()) {
    tiles[threadIdx.x].back() = std::numeric_limits<T>::infinity();
  }
  while (true) {
    if (threadIdx.x < kWarpSize) {
      if (const Visit found = agenda.next_visit(deadline); threadIdx.x == 0) {
        next = found;
      }
    }
    __syncthreads();
    const Visit visit = next;
    if (visit.level == kIdle) {
      return;
    }
    relax_tile<T, kTerms>(problem, agenda, visit, tiles, changes);
    __syncthreads();
    if (threadIdx.x == 0) {
      agenda.finish();
    }
  }
}

/// Finds the level of each tile's lowest value. A warp takes a tile.
__global__ void lowest_kernel(index_t tiles, const double* values, Level* lowest) {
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
__global__ void enrol_kernel(TiledGrid<> grid, const Reach* reaches, const Level* lowest,
                             Agenda agenda) {
  const index_t tile = thread_index() / kWarpSize;
  if (tile >= index_t{agenda.owners} * agenda.tiles_per_owner) {
    return;
  }
  Level level = kIdle;
  if (tile < grid.tile_count() && reaches[tile].axes > 0) {
    const Reach reach = reaches[tile];
    const Box box = tiles_around(grid, grid.position_of_tile(tile), reach);
    for (std::uint32_t i = lane_index(); i < box.size(); i += kWarpSize) {
      const std::uint32_t other = tile_at(grid, box[i]);
      Reach& readers = agenda.readers[other];
      grid.axes.each([&](int axis) { atomic_raise(readers.along[axis], reach.along[axis]); });
      atomic_raise(readers.axes, reach.axes);
      level = min(level, lowest[other]);
    }
    agenda.ceilings[tile] = kIdle;
  }
  if (level = least_in_warp(level); lane_index() == 0) {
    agenda.level(tile) = level;
    if (level != kIdle) {
      atomicAdd(agenda.unfinished, 1);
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

int knob(const char* name, int otherwise) {
  const char* t = std::getenv(name);
  return t ? std::atoi(t) : otherwise;
}

}  // namespace

template <Real T>
void solve(const CudaBackend& gpu, const Graph<T>& graph, double* values) {
  const index_t tiles = graph.grid.tile_count();
  auto* const kernel = kernel_for<T>(graph.terms);
  int resident = 1;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, kTileSize, 0);
  resident = std::min(resident, knob("K_BLOCKS", 8));
  const auto owners = static_cast<std::uint32_t>(
      std::min<index_t>(prime_up_to(resident * gpu.multiprocessors()), tiles));
  const index_t owned = round_up<index_t>(tiles, owners);

  auto levels = gpu.allocate<Level>(owned);
  auto lowest = gpu.allocate<Level>(tiles);
  auto ceilings = zeros<Level>(gpu, tiles);
  auto readers = zeros<Reach>(gpu, tiles);
  auto unfinished = zeros<int>(gpu, 1);
  const Agenda agenda{.owners = owners,
                      .tiles_per_owner = static_cast<std::uint32_t>(owned / owners),
                      .levels = levels.data(),
                      .ceilings = ceilings.data(),
                      .readers = readers.data(),
                      .unfinished = unfinished.data()};
  launch(gpu, "geodesic.lowest", lowest_kernel, grid_for(tiles * kWarpSize), tiles, values,
         lowest.data());
  launch(gpu, "geodesic.enrol", enrol_kernel, grid_for(owned * kWarpSize), graph.grid,
         graph.reaches.data(), lowest.data(), agenda);

  auto stats = zeros<unsigned long long>(gpu, 3);
  const Problem<T> problem{graph.grid,           graph.scheme,
                           graph.terms,          graph.ends.data(),
                           graph.rates.data(),   values,
                           knob("K_SWEEPS", 48), knob("K_STATS", 0) ? stats.data() : nullptr};
  do {
    launch(gpu, "geodesic.relax", kernel, {.blocks = owners}, problem, agenda);
  } while (fetch(gpu, unfinished.data()) > 0);
  if (problem.stats) {
    auto h = to_host(gpu, stats.data(), 3);
    std::printf("[owners %u visits/tile %.1f changed %.1f sweeps/tile %.0f]\n", owners,
                1.0 * h.data()[0] / tiles, 1.0 * h.data()[1] / tiles, 1.0 * h.data()[2] / tiles);
    std::fflush(stdout);
  }
}

template void solve(const CudaBackend&, const Graph<float>&, double*);
template void solve(const CudaBackend&, const Graph<double>&, double*);

}  // namespace zono::geodesic
