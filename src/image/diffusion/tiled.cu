// A block scatters the fluxes of its tile in shared memory. They are integers, because only those
// have fast atomics there. So the mean is kept exactly, and every run gives the same bits.

#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "image/diffusion/greatest.hpp"
#include "image/diffusion/series.hpp"
#include "image/diffusion/tile.cuh"
#include "image/diffusion/tiled.hpp"

namespace zono::image {
namespace {

/// Beyond this the recurrence grows so much that 32 bits are too coarse.
constexpr double kGreatestStiffness = 2000;

constexpr int kOutside = std::numeric_limits<int>::min();

/// What an edge adds at its far end, and whether the near end loses or gains as much.
struct Exchange {
  static constexpr int kNearSign = -1;

  const int* newer;
  const float* image;
  float of_image;
  int of_newer;
  float of_flux;

  __device__ int value(index_t i) const { return newer[i]; }

  __device__ int own(index_t i, int value) const {
    return __float2int_rn(of_image * image[i]) + of_newer * value;
  }

  __device__ int amount(float conductance, int near, int far) const {
    return __float2int_rn(of_flux * conductance * static_cast<float>(near - far));
  }
};

/// Sums the diagonal, rounded up.
template <int d>
struct Degree {
  static constexpr int kNearSign = 1;
  static constexpr float kResolution = 128;

  __device__ int value(index_t) const { return 0; }
  __device__ int own(index_t, int) const { return 0; }

  __device__ int amount(float conductance, int, int) const {
    return __float2int_ru(PackedLink<d>::kUnit * kResolution * conductance);
  }
};

template <int d, class Rule>
class TileScatter {
 public:
  using Box = Tile<d>;
  using Links = std::array<PackedLink<d>, voronoi::kSlots<d>>;

  __device__ TileScatter(const Raster& raster, const Rule& rule, unsigned channels, int* out,
                         int* shared)
      : raster_(raster),
        rule_(rule),
        first_(blockIdx.x % channels * raster.pixels()),
        out_(out),
        corner_(Raster{d, Box::counts(raster)}.pixel_at(blockIdx.x / channels)),
        values_(shared),
        sums_(shared + Box::kCells) {
    each<3>([&](int axis) { corner_[axis] *= Box::side(axis); });
  }

  __device__ void run(const std::uint32_t* words) const {
    constexpr int kSlice = Box::side(1) * Box::side(2);
    constexpr int kSlicesAtOnce = Box::kThreads / kSlice;
    const Coordinates local = Raster{d, {1, Box::side(1), Box::side(2)}}.pixel_at(threadIdx.x);
    Coordinates at;
    each<3>([&](int axis) { at[axis] = corner_[axis] + local[axis]; });
    int cell = Box::cell_step(local) + Box::cell_step({Box::halo(0), Box::halo(1), Box::halo(2)});
    index_t pixel = raster_.index_of(at);
    const index_t pixel_step = raster_.index_of({kSlicesAtOnce, 0, 0});
    int rounds = raster_.contains(at, {}, 0)
                     ? min(Box::side(0) / kSlicesAtOnce,
                           (raster_.extents[0] - at[0] - 1) / kSlicesAtOnce + 1)
                     : 0;

    // Links are fetched one pixel ahead.
    Links next = rounds > 0 ? fetch_links(words, pixel) : Links();
    for_each_cell([&](int target, index_t i, bool is_inside) {
      values_[target] = is_inside ? rule_.value(i) : kOutside;
      sums_[target] = 0;
    });
    __syncthreads();
    ZONO_NO_UNROLL
    for (; rounds > 0; --rounds) {
      const Links links = next;
      if (rounds > 1) {
        next = fetch_links(words, pixel + pixel_step);
      }
      spread(links, at, cell, first_ + pixel);
      at[0] += kSlicesAtOnce;
      cell += Box::cell_step({kSlicesAtOnce, 0, 0});
      pixel += pixel_step;
    }
    __syncthreads();
    for_each_cell([&](int source, index_t i, bool /*is_inside*/) {
      if (const int sum = sums_[source]; sum != 0) {
        atomicAdd(out_ + i, sum);
      }
    });
  }

 private:
  __device__ Links fetch_links(const std::uint32_t* words, index_t pixel) const {
    Links links;
    each<voronoi::kSlots<d>>(
        [&](int k) { links[k] = PackedLink<d>(__ldcs(words + k * raster_.pixels() + pixel)); });
    return links;
  }

  /// Calls `body(cell, index, is_inside)`. A thread goes along the first axis, which spares it the
  /// work of finding each cell's pixel.
  template <class Body>
  __device__ void for_each_cell(const Body& body) const {
    constexpr int kSlice = Box::padded(1) * Box::padded(2);
    constexpr int kSlicesAtOnce = std::max(Box::kThreads / kSlice, 1);
    const index_t step = raster_.index_of({kSlicesAtOnce, 0, 0});
    for (int cell = threadIdx.x; cell < kSlicesAtOnce * kSlice; cell += Box::kThreads) {
      Coordinates at = Raster{d, {1, Box::padded(1), Box::padded(2)}}.pixel_at(cell);
      each<3>([&](int axis) { at[axis] += corner_[axis] - Box::halo(axis); });
      const index_t index = first_ + raster_.index_of(at);
      each<ceil_div(Box::padded(0), kSlicesAtOnce)>([&](int round) {
        if (const int target = cell + round * kSlicesAtOnce * kSlice; target < Box::kCells) {
          body(target, index + round * step, raster_.contains(at, {kSlicesAtOnce, 0, 0}, round));
        }
      });
    }
  }

  __device__ void spread(const Links& links, const Coordinates& at, int cell, index_t index) const {
    const int value = values_[cell];
    const int own = rule_.own(index, value);
    int sent = 0;
    each<voronoi::kSlots<d>>([&](int k) {
      const PackedLink<d> link = links[k];
      if (link.is_far()) [[unlikely]] {
        sent += spread_far(link, at, index, value);
        return;
      }
      each<2>([&](int side) {
        const int other = side == 0 ? cell + link.cell_step() : cell - link.cell_step();
        const int far_value = values_[other];
        const int amount =
            far_value == kOutside ? 0 : rule_.amount(link.conductance(), value, far_value);
        atomicAdd(sums_ + other, amount);
        sent += amount;
      });
    });
    atomicAdd(sums_ + cell, own + Rule::kNearSign * sent);
  }

  __device__ int spread_far(PackedLink<d> link, const Coordinates& at, index_t index,
                            int value) const {
    const Coordinates offset = link.far_offset();
    int sent = 0;
    each<2>([&](int side) {
      if (const int sign = side == 0 ? 1 : -1; raster_.contains(at, offset, sign)) {
        const index_t other = index + sign * raster_.index_of(offset);
        const int amount = rule_.amount(link.conductance(), value, rule_.value(other));
        atomicAdd(out_ + other, amount);
        sent += amount;
      }
    });
    return sent;
  }

  const Raster& raster_;
  const Rule& rule_;
  index_t first_;
  int* out_;
  Coordinates corner_;
  int* values_;
  int* sums_;
};

template <int d, class Rule>
__global__ __launch_bounds__(Tile<d>::kThreads,
                             2) void scatter_kernel(const __grid_constant__ Raster raster,
                                                    const std::uint32_t* words,
                                                    const __grid_constant__ Rule rule,
                                                    unsigned channels, int* out) {
  extern __shared__ int shared[];
  TileScatter<d, Rule>(raster, rule, channels, out, shared).run(words);
}

template <int d>
Grid tiles_for(const Raster& raster, index_t channels) {
  return {.blocks = Raster{d, Tile<d>::counts(raster)}.pixels() * channels,
          .threads = Tile<d>::kThreads,
          .shared_bytes = 2 * sizeof(int) * Tile<d>::kCells};
}

template <int d, class Rule>
void scatter(const CudaBackend& gpu, const PackedLaplacian& laplacian, const Rule& rule,
             index_t channels, int* out) {
  launch(gpu, "diffusion.tiles", scatter_kernel<d, Rule>, tiles_for<d>(laplacian.raster, channels),
         laplacian.raster, laplacian.words.data(), rule, static_cast<unsigned>(channels), out);
}

/// A link that does not fit a word makes the pixel's degree too large instead.
template <int d>
struct Pack {
  Medium medium;
  std::uint32_t* words;
  std::uint32_t* degrees;

  __device__ void operator()(index_t pixel) const {
    const auto links = medium.links_at<d>(pixel);
    bool all_fit = true;
    each<voronoi::kSlots<d>>([&](int k) {
      const Link& link = links[k];
      bool fits = link.conductance <= kGreatestStiffness;
      each<d>([&](int axis) { fits &= abs(link.offset[axis]) <= PackedLink<d>::kLongest; });
      const bool is_used = link.conductance > 0;
      all_fit &= fits || !is_used;
      words[k * medium.raster.pixels() + pixel] =
          fits && is_used ? PackedLink<d>(static_cast<float>(link.conductance), link.offset).word()
                          : 0;
    });
    degrees[pixel] = all_fit ? 0 : 1U << 30;
  }
};

template <int d>
std::optional<PackedLaplacian> pack(const CudaBackend& gpu, const Medium& medium) {
  const index_t pixels = medium.raster.pixels();
  const Grid grid = tiles_for<d>(medium.raster, 1);
  const bool is_thin = grid.blocks > 1 && grid.blocks * Tile<d>::kPixels > 8 * pixels;
  if (is_thin || grid.shared_bytes > most_shared_bytes()) {
    return std::nullopt;
  }
  PackedLaplacian laplacian{medium.raster,
                            gpu.allocate<std::uint32_t>(voronoi::kSlots<d> * pixels)};
  auto degrees = gpu.allocate<std::uint32_t>(pixels);
  for_each(gpu, "diffusion.pack", pixels, Pack<d>{medium, laplacian.words.data(), degrees.data()});
  scatter<d>(gpu, laplacian, Degree<d>(), 1, reinterpret_cast<int*>(degrees.data()));
  const auto degree = [all = degrees.data()] ZONO_ANYWHERE(index_t i) { return double(all[i]); };
  const auto greatest = greatest_of(gpu, "diffusion.stiffness", pixels, degree);
  laplacian.stiffness = fetch(gpu, greatest.data()) / Degree<d>::kResolution;
  return laplacian.stiffness <= kGreatestStiffness ? std::optional(std::move(laplacian))
                                                   : std::nullopt;
}

template <int d>
void evolve_in(const CudaBackend& gpu, const PackedLaplacian& laplacian, Planes<float>& planes) {
  constexpr double kTail = 2e-5;
  const Series series = exponential_series(laplacian.stiffness, kTail);
  // Differences fit 32 bits even if the recurrence grows twice as much as for a constant.
  const float unit = std::ldexp(1.0F, 28 - std::ilogb(series.peak));
  const index_t count = planes.values.size();
  float* const image = planes.values.data();
  auto newer = gpu.allocate<int>(count);
  auto older = gpu.allocate<int>(count);
  const auto start = [=, factor = static_cast<float>(unit * series.steps[0].of_image),
                      first = newer.data(), second = older.data()] ZONO_ANYWHERE(index_t i) {
    first[i] = __float2int_rn(factor * image[i]);
    second[i] = 0;
  };
  for_each(gpu, "diffusion.start", count, start);
  for (const Step& step : std::span(series.steps).subspan(1)) {
    const double of_flux = step.of_newer * PackedLink<d>::kUnit / laplacian.stiffness;
    const Exchange exchange{newer.data(), image, static_cast<float>(unit * step.of_image),
                            static_cast<int>(step.of_newer), static_cast<float>(of_flux)};
    scatter<d>(gpu, laplacian, exchange, planes.channels, older.data());
    std::swap(newer, older);
  }
  const auto deliver = [=, quantum = 1 / unit, result = newer.data()]
      ZONO_ANYWHERE(index_t i) { image[i] = quantum * static_cast<float>(result[i]); };
  for_each(gpu, "diffusion.deliver", count, deliver);
}

}  // namespace

std::optional<PackedLaplacian> pack_laplacian(const CudaBackend& gpu, const Medium& medium) {
  return medium.raster.dimension == 2 ? pack<2>(gpu, medium) : pack<3>(gpu, medium);
}

void evolve(const CudaBackend& gpu, const PackedLaplacian& laplacian, Planes<float>& planes) {
  if (laplacian.stiffness > 0) {
    (laplacian.raster.dimension == 2 ? evolve_in<2> : evolve_in<3>)(gpu, laplacian, planes);
  }
}

}  // namespace zono::image
