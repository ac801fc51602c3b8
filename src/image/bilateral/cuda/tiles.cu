// Arithmetic sets the time: 14 instructions for a pair of colour pixels, and for grey ones the
// exponential. So a thread filters two pixels, one above the other, which share each load from
// the tile, and a row's spatial factor is applied to the row's sums.

#include "core/cuda/launch.cuh"
#include "core/cuda/slices.hpp"
#include "core/math/pack.hpp"
#include "image/bilateral/tiles.hpp"

namespace zono::image {
namespace {

constexpr int kColumns = 32;
constexpr int kRows = 16;
constexpr int kPixels = 2;  ///< Of a thread.
constexpr int kThreads = kColumns * kRows / kPixels;

/// A tile with its halo, in planes of packs so that a warp's loads are contiguous.
template <class Channels>
struct Tile {
  static constexpr int kPackSize = Channels::kHeld == 2 ? 2 : 4;
  static constexpr int kPlanes = ceil_div(Channels::kHeld, kPackSize);
  using Pixel = std::array<float, Channels::kHeld>;
  using Cell = Pack<float, kPackSize>;

  Cell* cells;
  int pitch;
  int area;

  ZONO_INLINE explicit Tile(const TileJob& job, Cell* cells = nullptr)
      : cells(cells),
        pitch(kColumns + 2 * job.radii[0]),
        area(pitch * (kRows + 2 * job.radii[1])) {}

  std::size_t bytes() const { return sizeof(Cell) * kPlanes * area; }

  __device__ Pixel get(int place) const {
    std::array<Cell, kPlanes> packs;
    each<kPlanes>([&](int plane) { packs[plane] = cells[plane * area + place]; });
    Pixel pixel;
    each<Channels::kHeld>([&](int i) { pixel[i] = packs[i / kPackSize].lanes[i % kPackSize]; });
    return pixel;
  }

  __device__ void set(int place, const Pixel& pixel) const {
    std::array<Cell, kPlanes> packs{};
    each<Channels::kHeld>([&](int i) { packs[i / kPackSize].lanes[i % kPackSize] = pixel[i]; });
    each<kPlanes>([&](int plane) { cells[plane * area + place] = packs[plane]; });
  }

  /// `top` and `left` are those of the halo.
  __device__ void load(const TileJob& job, index_t slice, int top, int left) const {
    const int height = static_cast<int>(job.height);
    const int width = static_cast<int>(job.width);
    const float inverse_pitch = quick_quotient(1.0F, static_cast<float>(pitch));
    for (int place = threadIdx.x; place < area; place += kThreads) {
      const auto row = static_cast<int>((static_cast<float>(place) + 0.5F) * inverse_pitch);
      const int y = top + row;
      const int x = left + place - row * pitch;
      const bool exists = y >= 0 && y < height && x >= 0 && x < width;
      set(place, exists ? Channels::read(job, (slice * height + y) * width + x) : Pixel());
    }
  }
};

template <class Channels>
struct Filterer {
  using Sums = std::array<float, Channels::kImage + 1>;

  const TileJob& job;
  const Tile<Channels>& tile;
  int corner;  ///< Of the upper pixel's window.
  std::array<typename Tile<Channels>::Pixel, kPixels> centres;
  std::array<Sums, kPixels> sums;

  /// Adds one row of the tile to the pixels from `kFirst` to `kLast`.
  template <int kFirst, int kLast>
  __device__ __forceinline__ void add_row(int row, float depth_factor) {
    std::array<Sums, kPixels> in_row{};
    const int start = corner + row * tile.pitch;
    const auto add_column = [&](int column) {
      const auto other = tile.get(start + column);
      each<kLast + 1 - kFirst>([&](int i) {
        const int p = kFirst + i;
        float exponent = job.across[column];
        each<Channels::kGuide>([&](int c) {
          const float difference = (other[c] - centres[p][c]) * job.scales[c];
          exponent = multiply_add(-difference, difference, exponent);
        });
        const float term = quick_exp2(exponent);
        each<Channels::kImage + 1>([&](int c) {
          in_row[p][c] = multiply_add(term, other[Channels::kFirstValue + c], in_row[p][c]);
        });
      });
    };
    add_column(0);
#pragma unroll 3
    for (int column = 1; column < 2 * job.radii[0]; column += 2) {
      add_column(column);
      add_column(column + 1);
    }
    each<kLast + 1 - kFirst>([&](int i) {
      const int p = kFirst + i;
      const float factor = depth_factor * job.down[row - p];
      each<Channels::kImage + 1>(
          [&](int c) { sums[p][c] = multiply_add(factor, in_row[p][c], sums[p][c]); });
    });
  }

  __device__ __forceinline__ void add_slice(float factor) {
    add_row<0, 0>(0, factor);
    ZONO_NO_UNROLL
    for (int row = 1; row <= 2 * job.radii[1]; ++row) {
      add_row<0, 1>(row, factor);
    }
    add_row<1, 1>(2 * job.radii[1] + 1, factor);
  }

  __device__ void write(int p, index_t pixel) const {
    const float factor = 1 / sums[p].back();
    each<Channels::kImage>([&](int c) {
      const float mean = factor * sums[p][c];
      if (!std::isfinite(mean)) {
        job.overflow.fail(0);
      }
      job.out[pixel * Channels::kImage + c] = mean;
    });
  }
};

template <class Channels>
__global__ __launch_bounds__(kThreads) void tile_kernel(Predecessor predecessor, unsigned first,
                                                        unsigned across, unsigned down,
                                                        const __grid_constant__ TileJob job) {
  predecessor.await();
  extern __shared__ float4 shared[];
  const Tile<Channels> tile(job, reinterpret_cast<Tile<Channels>::Cell*>(shared));
  const unsigned index = first + blockIdx.x;
  const unsigned slice = index / across / down;
  const auto top = static_cast<int>(index / across % down * kRows);
  const auto left = static_cast<int>(index % across * kColumns);
  const int row = threadIdx.x / kColumns * kPixels;
  const int column = threadIdx.x % kColumns;
  Filterer<Channels> filterer{job, tile, row * tile.pitch + column, {}, {}};

  // The pixels' own slice comes first, and gives their colours.
  const auto z = static_cast<int>(slice % static_cast<unsigned>(job.depth));
  for (int step = 0; step <= 2 * job.radii[2]; ++step) {
    const int offset = step <= job.radii[2] ? step : job.radii[2] - step;
    if (z + offset < 0 || z + offset >= job.depth) {
      continue;
    }
    __syncthreads();
    tile.load(job, index_t{slice} + offset, top - job.radii[1], left - job.radii[0]);
    __syncthreads();
    if (step == 0) {
      each<kPixels>([&](int p) {
        filterer.centres[p] =
            tile.get(filterer.corner + (job.radii[1] + p) * tile.pitch + job.radii[0]);
      });
    }
    filterer.add_slice(job.deep[offset + job.radii[2]]);
  }
  each<kPixels>([&](int p) {
    if (top + row + p < job.height && left + column < job.width) {
      filterer.write(p, (slice * job.height + top + row + p) * job.width + left + column);
    }
  });
}

}  // namespace

bool filter_tiles(const CudaBackend& gpu, const TileJob& job) {
  constexpr index_t kMostIndex = 1 << 30;
  const auto across = ceil_div<index_t>(job.width, kColumns);
  const auto down = ceil_div<index_t>(job.height, kRows);
  const index_t tiles = across * down * job.slices;
  bool fits = std::max({job.width, job.height, tiles}) <= kMostIndex;
  const auto filter = [&]<class Channels>(Channels /*channels*/) {
    const std::size_t bytes = Tile<Channels>(job).bytes();
    fits &= bytes <= kSharedBytes || bytes <= static_cast<std::size_t>(most_shared_bytes());
    const double cost = 20.0 * kColumns * kRows * static_cast<double>(job.window_size());
    in_slices(gpu, fits ? tiles : 0, cost, [&](index_t first, index_t count) {
      launch(gpu, "bilateral.tiles", tile_kernel<Channels>, {count, kThreads, bytes},
             static_cast<unsigned>(first), static_cast<unsigned>(across),
             static_cast<unsigned>(down), job);
    });
  };
  return with_tile_channels(job, filter) && fits;
}

}  // namespace zono::image
