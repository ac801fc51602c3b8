// One block finds the simplices of one tile, and merges their corners into candidates.

#include <array>
#include <cstdint>

#include "core/cuda_launch.cuh"
#include "core/cuda_warp.cuh"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

/// No key is all ones, since only marks are odd.
constexpr unsigned long long kEmpty = ~0ULL;

template <Real T>
struct LocateJob {
  Geometry geometry;
  Points<T> points;
  Tiling tiling;
  int table_size;
  TileRange* ranges;
  T* weights;
  std::uint16_t* locals;
  std::uint64_t* keys;
  std::uint64_t* candidates;  ///< Counts them.
};

/// A thread's own column of shared memory, which it can index by rank as it cannot registers.
template <class Cell>
struct ByRank {
  Cell* column;

  __device__ explicit ByRank(void* shared) : column(static_cast<Cell*>(shared) + threadIdx.x) {}
  __device__ Cell& operator[](int rank) const { return column[rank * blockDim.x]; }
};

/// The work of one thread on its point.
template <class Size, Real T>
class Locator {
 public:
  using Keys = std::array<std::uint64_t, Size::kMost>;

  __device__ Locator(Size size, const LocateJob<T>& job, void* shared)
      : size_(size), job_(job), shared_(shared) {
    const Tiling::Patch patch = job.tiling.patch(blockIdx.x);
    const index_t point = patch.point(threadIdx.x);
    exists_ = point >= 0;
    point_ = exists_ ? point : patch.first;
    simplex_ = job.geometry.locate(size, job.points, point_);
    first_entry_ = CornersView<T>::entry(size(), job.tiling.slot(blockIdx.x, threadIdx.x), 0);
  }

  __device__ void write_weights() const {
    const ByRank<double> sorted(shared_);
    size_.each([&](int i) { sorted[simplex_.rank[i]] = simplex_.offset[i]; });
    const int dimension = size_() - 1;
    size_.each([&](int k) {
      const double weight = k == 0 ? 1 - sorted[0] + sorted[dimension]
                                   : sorted[dimension - k] - sorted[dimension - k + 1];
      job_.weights[entry(k)] = exists_ && simplex_.is_near ? static_cast<T>(weight) : 0;
    });
  }

  /// Merges equal keys of one word through a hash table in shared memory.
  __device__ void merge_narrow_keys(int& count, index_t& first) const {
    const Keys keys = corner_keys(0);
    auto* table = static_cast<unsigned long long*>(shared_);
    auto* numbers = reinterpret_cast<std::uint16_t*>(table + job_.table_size);
    __syncthreads();
    for (int cell = threadIdx.x; cell < job_.table_size; cell += blockDim.x) {
      table[cell] = kEmpty;
    }
    __syncthreads();

    const int lane = threadIdx.x % kWarpSize;
    std::array<int, Size::kMost> cells;
    unsigned introduced = 0;
    size_.each([&](int k) {
      // Only the first of a run of equal keys goes to the table.
      const std::uint64_t previous = __shfl_up_sync(kWholeWarp, keys[k], 1);
      const bool starts_run = exists_ && (lane == 0 || previous != keys[k]);
      int cell = 0;
      if (starts_run && insert(table, keys[k], cell)) {
        introduced |= 1U << k;
      }
      cells[k] = __shfl_sync(kWholeWarp, cell,
                             last_lane_up_to(__ballot_sync(kWholeWarp, starts_run), lane));
    });
    int number = reserve_in_warp(count, __popc(introduced));
    size_.each([&](int k) {
      if (introduced >> k & 1) {
        numbers[cells[k]] = number++;
      }
    });
    reserve_range(count, first);
    size_.each([&](int k) {
      const int local = exists_ ? numbers[cells[k]] : 0;
      job_.locals[entry(k)] = local;
      if (introduced >> k & 1) {
        job_.keys[first + local] = keys[k];
      }
    });
  }

  /// Wide keys come with many dimensions, where corners rarely coincide: each is a candidate.
  __device__ void list_wide_keys(int& count, index_t& first) const {
    __syncthreads();
    const int lane = threadIdx.x % kWarpSize;
    const int points_in_warp = __popc(__ballot_sync(kWholeWarp, exists_));
    const int warp_first =
        __shfl_sync(kWholeWarp, reserve_in_warp(count, exists_ ? size_() : 0), 0);
    const auto local = [&](int k) { return exists_ ? warp_first + k * points_in_warp + lane : 0; };
    reserve_range(count, first);
    size_.each([&](int k) { job_.locals[entry(k)] = local(k); });
    const int words = job_.geometry.words;
    for (int word = 0; word < words && exists_; ++word) {
      const Keys keys = corner_keys(word);
      size_.each([&](int k) { job_.keys[(first + local(k)) * words + word] = keys[k]; });
    }
  }

 private:
  __device__ index_t entry(int k) const { return first_entry_ + k * Tiling::kGroupSize; }

  __device__ Keys corner_keys(int word) const {
    const ByRank<std::uint64_t> steps(shared_);
    std::uint64_t key = Geometry::item_key(job_.points.item_of(point_), word);
    size_.each([&](int i) {
      const std::uint64_t unit = job_.geometry.unit[word][i];
      key += static_cast<std::uint64_t>(simplex_.base[i]) * unit;
      steps[simplex_.rank[i]] = unit;
    });
    Keys keys;
    size_.each([&](int k) {
      keys[k] = simplex_.is_near ? key : (word == 0 ? kNowhere : 0);
      key -= steps[size_() - 1 - k];
    });
    return keys;
  }

  /// Sets `cell` to where the key is. Returns whether this thread put it there.
  __device__ bool insert(unsigned long long* table, std::uint64_t key, int& cell) const {
    const std::uint64_t hash = hash_key(SmallSize<1, true>(1), {key});
    cell = __umulhi(hash >> 32, job_.table_size);
    while (true) {
      const unsigned long long held = atomicCAS(&table[cell], kEmpty, key);
      if (held == kEmpty || held == key) {
        return held == kEmpty;
      }
      cell = cell + 1 == job_.table_size ? 0 : cell + 1;
    }
  }

  /// Finds the tile's place among all candidates, once its count is complete.
  __device__ void reserve_range(const int& count, index_t& first) const {
    __syncthreads();
    if (threadIdx.x == 0) {
      first = static_cast<index_t>(atomic_add(*job_.candidates, static_cast<std::uint64_t>(count)));
      job_.ranges[blockIdx.x] = {.first = first, .count = count};
    }
    __syncthreads();
  }

  Size size_;
  const LocateJob<T>& job_;
  void* shared_;
  bool exists_;
  index_t point_;
  index_t first_entry_;
  Simplex<Size::kMost> simplex_;
};

template <class Size, Real T>
__global__ __launch_bounds__(kBlockSize) void locate_kernel(
    Size size, const __grid_constant__ LocateJob<T> job) {
  extern __shared__ double shared[];
  __shared__ int count;
  __shared__ index_t first;
  if (threadIdx.x == 0) {
    count = 0;
  }
  const Locator<Size, T> locator(size, job, shared);
  locator.write_weights();
  if (job.geometry.words == 1) {
    locator.merge_narrow_keys(count, first);
  } else {
    locator.list_wide_keys(count, first);
  }
}

}  // namespace

template <Real T>
Located<T> locate(const CudaBackend& gpu, const Geometry& geometry, const Points<T>& points) {
  // About 2000 entries, so that a splat can sort them in shared memory; a warp is a row of a patch.
  const Tiling tiling(points, geometry.dimension < 8 ? 8 : 7, 5);
  Corners<T> corners(gpu, tiling, geometry);
  auto keys = gpu.allocate<std::uint64_t>(points.count * corners.per_point * geometry.words);
  auto candidates = zeros<std::uint64_t>(gpu, 1);

  const int entries = tiling.tile_size() * corners.per_point;
  const LocateJob<T> job{.geometry = geometry,
                         .points = points,
                         .tiling = tiling,
                         .table_size = entries + entries / 3,
                         .ranges = corners.ranges.data(),
                         .weights = corners.weights.data(),
                         .locals = corners.locals.data(),
                         .keys = keys.data(),
                         .candidates = candidates.data()};
  const Grid grid{.blocks = tiling.tiles(),
                  .threads = dim3(tiling.tile_size()),
                  .shared_bytes = job.table_size * (sizeof(std::uint64_t) + sizeof(std::uint16_t))};
  with_corners(geometry.dimension, [&]<class Size>(Size size) {
    launch(gpu, "lattice.locate", locate_kernel<Size, T>, grid, size, job);
  });
  corners.candidates = static_cast<index_t>(fetch(gpu, candidates.data()));
  return {std::move(corners), std::move(keys)};
}

template Located<float> locate(const CudaBackend&, const Geometry&, const Points<float>&);
template Located<double> locate(const CudaBackend&, const Geometry&, const Points<double>&);

}  // namespace zono::lattice
