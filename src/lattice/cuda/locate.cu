// One block finds the simplices of one tile, and merges their corners into candidates.

#include <array>
#include <bit>
#include <cstdint>

#include "core/math/atomics.hpp"
#include "lattice/cuda/tile.cuh"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

struct Tally {
  std::uint64_t candidates;
  std::uint32_t has_strays;
};

template <Real T>
struct LocateJob {
  Geometry geometry;
  Points<T> points;
  Tiling tiling;
  TileRange* ranges;
  T* weights;
  std::uint16_t* locals;
  std::uint64_t* keys;
  Tally* tally;
};

/// A *run* is a stretch of a warp's lanes with the same key at one corner.
template <class Size>
struct TileMemory {
  static constexpr int kEntries = kTileSize<Size> * Size::kMost;
  static constexpr int kCells = (kEntries + kEntries / 3 + 3) / 4 * 4;

  /// Each warp has a part. Its lanes first index it by rank, as they cannot their registers; then
  /// it holds the keys of their runs.
  std::uint64_t words[kEntries];
  alignas(16) std::uint32_t cells[kCells];  ///< A hash table of runs, each plus one.
  std::uint16_t owners[kEntries];           ///< For each run, the one with its key in the table.
  std::uint16_t locals[kEntries];           ///< For each owner, its candidate.
  std::uint16_t runs[kEntries];             ///< For each candidate, its owner.
  int count;
  index_t first;
};

/// The work of one thread on its point.
template <class Size, Real T>
class Locator {
 public:
  using Memory = TileMemory<Size>;
  using Keys = std::array<std::uint64_t, Size::kMost>;

  __device__ Locator(Size size, const LocateJob<T>& job, Memory& memory)
      : size_(size), job_(job), memory_(memory) {
    const Patch patch = job.tiling.patch(blockIdx.x);
    // A slot beyond the edge repeats the tile's first point with no weight, so it adds no vertex.
    const index_t point = patch.point(threadIdx.x);
    exists_ = point >= 0;
    point_ = exists_ ? point : patch.first;
    simplex_ = job.geometry.locate(size, job.points, point_);
    if (!simplex_.is_near) {
      job.tally->has_strays = 1;
    }
  }

  __device__ void write_weights() const {
    size_.each([&](int i) {
      by_rank(simplex_.rank[i]) = std::bit_cast<std::uint64_t>(simplex_.offset[i]);
    });
    const auto sorted = [&](int rank) { return std::bit_cast<double>(by_rank(rank)); };
    const int dimension = size_() - 1;
    T* weights = job_.weights + first_entry(size_);
    size_.each([&](int k) {
      const double weight = k == 0 ? 1 - sorted(0) + sorted(dimension)
                                   : sorted(dimension - k) - sorted(dimension - k + 1);
      weights[k * kGroup] = exists_ && simplex_.is_near ? static_cast<T>(weight) : 0;
    });
  }

  __device__ void merge_narrow_keys() const {
    const Keys keys = corner_keys(0);
    __syncwarp();
    std::array<int, Size::kMost> runs;
    int end = warp_start();
    size_.each([&](int k) {
      const bool starts_run =
          __shfl_up_sync(kWholeWarp, keys[k], 1) != keys[k] || lane_index() == 0;
      const unsigned starts = __ballot_sync(kWholeWarp, starts_run);
      runs[k] = end + __popc(starts & lanes_up_to_this()) - 1;
      end += __popc(starts);
      if (starts_run) {
        memory_.words[runs[k]] = keys[k];
      }
    });
    for (int cell = 4 * threadIdx.x; cell < Memory::kCells; cell += 4 * kTileSize<Size>) {
      *reinterpret_cast<uint4*>(&memory_.cells[cell]) = {};
    }
    __syncthreads();

    for (int run = warp_start() + lane_index(); run < end; run += kWarpSize) {
      const int owner = find_owner(run);
      memory_.owners[run] = owner;
      if (owner == run) {
        const int local = atomicAdd(&memory_.count, 1);
        memory_.locals[run] = local;
        memory_.runs[local] = run;
      }
    }
    __syncthreads();

    reserve_range(memory_.count);
    std::uint16_t* locals = job_.locals + first_entry(size_);
    size_.each([&](int k) { locals[k * kGroup] = memory_.locals[memory_.owners[runs[k]]]; });
    __syncthreads();
    for (int local = threadIdx.x; local < memory_.count; local += kTileSize<Size>) {
      job_.keys[memory_.first + local] = memory_.words[memory_.runs[local]];
    }
  }

  /// Wide keys come with many dimensions, where corners rarely coincide: each is a candidate.
  __device__ void list_wide_keys() const {
    reserve_range(kTileSize<Size> * size_());
    const auto local = [&](int k) { return k * kTileSize<Size> + threadIdx.x; };
    size_.each([&](int k) { job_.locals[first_entry(size_) + k * kGroup] = local(k); });
    __syncthreads();
    const int words = job_.geometry.words;
    for (int word = 0; word < words; ++word) {
      const Keys keys = corner_keys(word);
      size_.each([&](int k) { job_.keys[(memory_.first + local(k)) * words + word] = keys[k]; });
    }
  }

 private:
  __device__ static int warp_start() { return (threadIdx.x - lane_index()) * Size::kMost; }

  __device__ std::uint64_t& by_rank(int rank) const {
    return memory_.words[warp_start() + lane_index() + rank * kWarpSize];
  }

  __device__ Keys corner_keys(int word) const {
    std::uint64_t key = Geometry::item_key(job_.points.item_of(point_), word);
    size_.each([&](int i) {
      const std::uint64_t unit = job_.geometry.unit[word][i];
      key += static_cast<std::uint64_t>(simplex_.base[i]) * unit;
      by_rank(simplex_.rank[i]) = unit;
    });
    Keys keys;
    size_.each([&](int k) {
      keys[k] = simplex_.is_near ? key : (word == 0 ? kNowhere : 0);
      key -= by_rank(size_() - 1 - k);
    });
    return keys;
  }

  __device__ int find_owner(int run) const {
    const std::uint64_t key = memory_.words[run];
    unsigned cell = __umulhi(hash_key(SmallSize<1, true>(1), {key}) >> 32, Memory::kCells);
    while (true) {
      const int held = atomicCAS(&memory_.cells[cell], 0, run + 1);
      if (held == 0) {
        return run;
      }
      if (memory_.words[held - 1] == key) {
        return held - 1;
      }
      cell = cell + 1 == Memory::kCells ? 0 : cell + 1;
    }
  }

  /// Finds the tile's place among all candidates. Other threads see it after a barrier.
  __device__ void reserve_range(int count) const {
    if (threadIdx.x == 0) {
      memory_.first = atomic_add(job_.tally->candidates, static_cast<std::uint64_t>(count));
      job_.ranges[blockIdx.x] = {.first = memory_.first, .count = count};
    }
  }

  Size size_;
  const LocateJob<T>& job_;
  Memory& memory_;
  bool exists_;
  index_t point_;
  Simplex<Size::kMost> simplex_;
};

// More resident blocks hide the barriers, which is worth a few spilled registers.
#if __CUDA_ARCH__ >= 800
constexpr int kResidentBlocks = 6;
#else
constexpr int kResidentBlocks = 4;
#endif

template <class Size, Real T>
__global__ __launch_bounds__(kTileSize<Size>,
                             Size::kMost <= 8
                                 ? kResidentBlocks
                                 : 3) void locate_kernel(Predecessor predecessor, Size size,
                                                         const __grid_constant__ LocateJob<T> job) {
  predecessor.await();
  __shared__ TileMemory<Size> memory;
  if (threadIdx.x == 0) {
    memory.count = 0;
  }
  const Locator<Size, T> locator(size, job, memory);
  locator.write_weights();
  if (job.geometry.words == 1) {
    locator.merge_narrow_keys();
  } else {
    locator.list_wide_keys();
  }
}

}  // namespace

template <Real T>
Located<T> locate(const CudaBackend& gpu, const Geometry& geometry, const Points<T>& points) {
  Located<T> located;
  Corners<T>& corners = located.corners;
  auto tally = zeros<Tally>(gpu, 1);
  with_corners(geometry.dimension, [&]<class Size>(Size size) {
    constexpr int kWarpBits = 5;
    corners = Corners<T>(gpu, Tiling(points, kTileBits<Size>, kWarpBits), geometry);
    located.keys = gpu.allocate<std::uint64_t>(corners.entries() * geometry.words);
    const LocateJob<T> job{.geometry = geometry,
                           .points = points,
                           .tiling = corners.tiling,
                           .ranges = corners.ranges.data(),
                           .weights = corners.weights.data(),
                           .locals = corners.locals.data(),
                           .keys = located.keys.data(),
                           .tally = tally.data()};
    launch(gpu, "lattice.locate", locate_kernel<Size, T>, {corners.tiling.tiles(), kTileSize<Size>},
           size, job);
  });
  const Tally counted = fetch(gpu, tally.data());
  corners.candidates = located.key_count = static_cast<index_t>(counted.candidates);
  located.has_strays = counted.has_strays != 0;
  return located;
}

template Located<float> locate(const CudaBackend&, const Geometry&, const Points<float>&);
template Located<double> locate(const CudaBackend&, const Geometry&, const Points<double>&);

}  // namespace zono::lattice
