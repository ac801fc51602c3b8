// A block scatters the fluxes of its tile in shared memory. They are integers, because only those
// have fast atomics there. So the mean is kept exactly, and every run gives the same bits.

#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "core/math/atomics.hpp"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "core/parallel/reduce.hpp"
#include "image/diffusion/cuda/tile.cuh"
#include "image/diffusion/series.hpp"
#include "image/diffusion/tiled.hpp"

namespace zono::image {
namespace {

/// Beyond this the recurrence grows so much that 32 bits are too coarse.
constexpr double kGreatestStiffness = 2000;

constexpr int kOutside = std::numeric_limits<int>::min();

/// A rule gives what an edge adds at its far end, whether the near end loses or gains as much, and
/// what a pixel adds to itself.
struct Exchange {
  static constexpr int kNearSign = -1;

  const int* newer;
  const float* image;
  float of_image;
  int of_newer;
  float of_flux;

  __device__ int value(index_t i) const { return __ldg(newer + i); }

  /// Read once a step, it should not push the two vectors out of the cache.
  __device__ float source(index_t i) const { return __ldcs(image + i); }

  __device__ int own(float source, int value) const {
    return __float2int_rn(of_image * source) + of_newer * value;
  }

  __device__ int amount(float conductance, int near, int far) const {
    return __float2int_rn(of_flux * conductance *
                          static_cast<float>(static_cast<int>(unsigned(near) - far)));
  }
};

/// Sums the diagonal, rounded up.
struct Degree {
  static constexpr int kNearSign = 1;
  static constexpr float kResolution = 128;

  __device__ int value(index_t) const { return 0; }
  __device__ float source(index_t) const { return 0; }
  __device__ int own(float, int) const { return 0; }

  __device__ int amount(float conductance, int, int) const {
    return __float2int_ru(PackedLink::kUnit * kResolution * conductance);
  }
};

struct ScatterJob {
  Raster raster;
  const std::uint32_t* words;
  const FarEdge* far_edges;
  unsigned far_count;
  unsigned far_edges_per_tile;
  unsigned channels;

  /// Steps take turns, so that each begins with the pixels that the last one left in the cache.
  bool starts_at_end;

  int* out;
};

template <int d, class Rule>
class TileScatter {
 public:
  __device__ TileScatter(const ScatterJob& job, const Rule& rule, unsigned block, int* shared)
      : job_(job),
        raster_(job.raster),
        rule_(rule),
        tile_(block / job.channels),
        first_(block % job.channels * raster_.pixels()),
        corner_(Raster{d, Box::counts(raster_)}.pixel_at(tile_)),
        values_(shared),
        sums_(shared + Box::kCells) {
    each<3>([&](int axis) { corner_[axis] *= Box::side(axis); });
  }

  /// A thread takes a few pixels along the first axis.
  __device__ void run() const {
    constexpr int kStride = Box::kThreads / (Box::side(1) * Box::side(2));
    constexpr int kRounds = Box::side(0) / kStride;
    constexpr int kRoundsAhead = 3;
    const Coordinates local = Raster{d, {1, Box::side(1), Box::side(2)}}.pixel_at(threadIdx.x);
    Coordinates at;
    each<3>([&](int axis) { at[axis] = corner_[axis] + local[axis]; });
    const int cell =
        Box::cell_step(local) + Box::cell_step({Box::halo(0), Box::halo(1), Box::halo(2)});
    const index_t pixel = raster_.index_of(at);
    const index_t step = raster_.index_of({kStride, 0, 0});
    const int rounds =
        raster_.contains(at, {}, 0) ? (raster_.extents[0] - at[0] - 1) / kStride + 1 : 0;

    std::array<Pixel, kRoundsAhead> fetched;
    const auto fetch = [&](int round) {
      if (round < kRounds && round < rounds) {
        fetched[round % kRoundsAhead] = fetch_pixel(pixel + round * step);
      }
    };
    each<kRoundsAhead>(fetch);
    load_cells();
    __syncthreads();
    each<kRounds>([&](int round) {
      if (round < rounds) {
        spread(fetched[round % kRoundsAhead], cell + round * Box::cell_step({kStride, 0, 0}));
      }
      fetch(round + kRoundsAhead);
    });
    spread_far_edges();
    __syncthreads();
    store_cells();
  }

 private:
  using Box = Tile<d>;

  struct Pixel {
    std::array<PackedLink, voronoi::kSlots<d>> links;
    float source;
  };

  /// The cells that a thread copies: it goes along the first axis here too, which spares it the
  /// work of finding each one's pixel.
  struct Column {
    static constexpr int kSlice = Box::padded(1) * Box::padded(2);
    static constexpr int kStride = std::max(Box::kThreads / kSlice, 1);
    static constexpr int kCount = kStride * kSlice;
    static constexpr int kLength = ceil_div(Box::padded(0), kStride);

    Coordinates top;
    index_t index;
  };

  template <class Body>
  __device__ void for_each_column(const Body& body) const {
    for (int cell = threadIdx.x; cell < Column::kCount; cell += Box::kThreads) {
      Coordinates top = Raster{d, {1, Box::padded(1), Box::padded(2)}}.pixel_at(cell);
      each<3>([&](int axis) { top[axis] += corner_[axis] - Box::halo(axis); });
      body(cell, Column{top, first_ + raster_.index_of(top)});
    }
  }

  __device__ void load_cells() const {
    const index_t step = raster_.index_of({Column::kStride, 0, 0});
    for_each_column([&](int first_cell, const Column& column) {
      std::array<int, Column::kLength> loaded;
      each<Column::kLength>([&](int k) {
        const bool is_inside = raster_.contains(column.top, {Column::kStride, 0, 0}, k);
        loaded[k] = is_inside ? rule_.value(column.index + k * step) : kOutside;
      });
      each<Column::kLength>([&](int k) {
        if (const int cell = first_cell + k * Column::kCount; cell < Box::kCells) {
          values_[cell] = loaded[k];
          sums_[cell] = 0;
        }
      });
    });
  }

  __device__ void store_cells() const {
    const index_t step = raster_.index_of({Column::kStride, 0, 0});
    for_each_column([&](int first_cell, const Column& column) {
      each<Column::kLength>([&](int k) {
        const int cell = first_cell + k * Column::kCount;
        if (const int sum = cell < Box::kCells ? sums_[cell] : 0; sum != 0) {
          atomicAdd(job_.out + column.index + k * step, sum);
        }
      });
    });
  }

  __device__ Pixel fetch_pixel(index_t pixel) const {
    Pixel fetched{.source = rule_.source(first_ + pixel)};
    each<voronoi::kSlots<d>>([&](int k) {
      fetched.links[k] = PackedLink(__ldcs(job_.words + k * raster_.pixels() + pixel));
    });
    return fetched;
  }

  __device__ void spread(const Pixel& fetched, int cell) const {
    const int value = values_[cell];
    // All reads come first, since none can pass an atomic.
    std::array<std::array<int, 2>, voronoi::kSlots<d>> others;
    each<voronoi::kSlots<d>>([&](int k) {
      const int step = fetched.links[k].step();
      others[k] = {values_[cell + step], values_[cell - step]};
    });
    int sent = 0;
    each<voronoi::kSlots<d>, 2>([&](int k, int side) {
      const PackedLink link = fetched.links[k];
      // An edge that leaves the image carries nothing. A choice is cheaper than a branch.
      const float conductance = others[k][side] == kOutside ? 0 : link.conductance();
      const int amount = rule_.amount(conductance, value, others[k][side]);
      atomicAdd(sums_ + cell + (side == 0 ? link.step() : -link.step()), amount);
      sent += amount;
    });
    atomicAdd(sums_ + cell, rule_.own(fetched.source, value) + Rule::kNearSign * sent);
  }

  /// The list is roughly in the order of the pixels, so a tile's share of it lies near the tiles
  /// that are in the cache.
  __device__ void spread_far_edges() const {
    const unsigned end = min((tile_ + 1) * job_.far_edges_per_tile, job_.far_count);
    for (unsigned i = tile_ * job_.far_edges_per_tile + threadIdx.x; i < end; i += Box::kThreads) {
      const FarEdge edge = job_.far_edges[i];
      const index_t from = first_ + edge.from;
      const index_t to = first_ + edge.to;
      const int amount = rule_.amount(edge.conductance, rule_.value(from), rule_.value(to));
      atomicAdd(job_.out + to, amount);
      atomicAdd(job_.out + from, Rule::kNearSign * amount);
    }
  }

  const ScatterJob& job_;
  const Raster& raster_;
  const Rule& rule_;
  unsigned tile_;
  index_t first_;
  Coordinates corner_;
  int* values_;
  int* sums_;
};

template <int d, class Rule>
__global__ __launch_bounds__(Tile<d>::kThreads,
                             2) void scatter_kernel(Predecessor predecessor,
                                                    const __grid_constant__ ScatterJob job,
                                                    const __grid_constant__ Rule rule) {
  predecessor.await();
  extern __shared__ int shared[];
  const unsigned block = job.starts_at_end ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  TileScatter<d, Rule>(job, rule, block, shared).run();
}

template <int d>
Grid tiles_for(const Raster& raster, index_t channels) {
  return {.blocks = Raster{d, Tile<d>::counts(raster)}.pixels() * channels,
          .threads = Tile<d>::kThreads,
          .shared_bytes = 2 * sizeof(int) * Tile<d>::kCells};
}

template <int d, class Rule>
void scatter(const CudaBackend& gpu, const PackedLaplacian& laplacian, const Rule& rule,
             index_t channels, bool starts_at_end, int* out) {
  const Grid grid = tiles_for<d>(laplacian.raster, channels);
  const index_t far_edges_per_tile = ceil_div(laplacian.far_count, grid.blocks / channels);
  const ScatterJob job{.raster = laplacian.raster,
                       .words = laplacian.words.data(),
                       .far_edges = laplacian.far_edges.data(),
                       .far_count = static_cast<unsigned>(laplacian.far_count),
                       .far_edges_per_tile = static_cast<unsigned>(far_edges_per_tile),
                       .channels = static_cast<unsigned>(channels),
                       .starts_at_end = starts_at_end,
                       .out = out};
  launch(gpu, "diffusion.tiles", scatter_kernel<d, Rule>, grid, job, rule);
}

/// The walk past insulators takes half as many registers again, so the usual case is without it.
template <int d, bool kHasInsulators>
struct Pack {
  Medium medium;
  std::uint32_t* words;

  /// There is room for one a pixel, and more are only counted.
  FarEdge* far_edges;
  std::uint64_t* far_count;

  __device__ void operator()(index_t pixel) const {
    const auto links = medium.links_at<d>(pixel);
    unsigned far_links = 0;
    each<voronoi::kSlots<d>>([&](int k) {
      const Coordinates& offset = links[k].offset;
      const float conductance = narrowed(links[k].conductance);
      bool is_near = true;
      each<d>([&](int axis) { is_near &= abs(offset[axis]) <= Tile<d>::kHalo; });
      if constexpr (kHasInsulators) {
        const auto [ahead, behind] = medium.insulated<d>(pixel, links[k]);
        is_near &= lesser(ahead, behind) == links[k].conductance;
      }
      // An offset and its opposite make the same edges.
      words[k * medium.raster.pixels() + pixel] =
          is_near ? PackedLink(conductance, abs(Tile<d>::cell_step(offset))).word() : 0;
      far_links |= static_cast<unsigned>(!is_near && conductance > 0) << k;
    });
    if (far_links != 0) {
      list_far_edges(pixel, links, far_links);
    }
  }

  /// One that is cut still makes the diagonal too large.
  __device__ static float narrowed(double conductance) {
    return lesser<float>(conductance, kGreatestStiffness + 1);
  }

  __device__ void list_far_edges(index_t pixel, const std::array<Link, voronoi::kSlots<d>>& links,
                                 unsigned far_links) const {
    const Raster& raster = medium.raster;
    const Coordinates at = raster.pixel_at(pixel);
    unsigned edges = 0;
    each<voronoi::kSlots<d>>([&](int k) {
      edges |= (far_links >> k & 1) != 0 ? raster.edges_inside(at, links[k].offset) << 2 * k : 0;
    });
    std::uint64_t place = atomic_add<std::uint64_t>(*far_count, __popc(edges));
    each<voronoi::kSlots<d>, 2>([&](int k, int side) {
      if ((edges >> (2 * k + side) & 1) != 0 && place < raster.pixels()) {
        const index_t to = pixel + (side == 0 ? 1 : -1) * raster.index_of(links[k].offset);
        const double conductance =
            kHasInsulators ? medium.insulated<d>(pixel, links[k])[side] : links[k].conductance;
        far_edges[place++] = {static_cast<std::int32_t>(pixel), static_cast<std::int32_t>(to),
                              narrowed(conductance) * (1 / PackedLink::kUnit)};
      }
    });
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
  PackedLaplacian laplacian{medium.raster, gpu.allocate<std::uint32_t>(voronoi::kSlots<d> * pixels),
                            gpu.allocate<FarEdge>(pixels)};
  auto far_count = zeros<std::uint64_t>(gpu, 1);
  const auto write = [&]<bool kHasInsulators>() {
    for_each(gpu, "diffusion.pack", pixels,
             Pack<d, kHasInsulators>{medium, laplacian.words.data(), laplacian.far_edges.data(),
                                     far_count.data()});
  };
  medium.holds_edges_back() ? write.template operator()<true>()
                            : write.template operator()<false>();
  auto degrees = zeros<std::uint32_t>(gpu, pixels);
  laplacian.far_count = static_cast<index_t>(fetch(gpu, far_count.data()));
  if (laplacian.far_count > pixels) {
    return std::nullopt;
  }
  scatter<d>(gpu, laplacian, Degree(), 1, true, reinterpret_cast<int*>(degrees.data()));
  const auto degree = [all = degrees.data()] ZONO_ANYWHERE(index_t i) { return double(all[i]); };
  const auto greatest = greatest_of(gpu, "diffusion.stiffness", pixels, degree);
  laplacian.stiffness = fetch(gpu, greatest.data()) / Degree::kResolution;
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
                      first = newer.data(), second = older.data()]
      ZONO_ANYWHERE(index_t i, float value) {
        first[i] = __float2int_rn(factor * value);
        second[i] = 0;
      };
  move_each(
      gpu, "diffusion.start", count, [=] ZONO_ANYWHERE(index_t i) { return image[i]; }, start);
  bool starts_at_end = true;
  for (const Step& step : std::span(series.steps).subspan(1)) {
    const double of_flux = step.of_newer * PackedLink::kUnit / laplacian.stiffness;
    const Exchange exchange{newer.data(), image, static_cast<float>(unit * step.of_image),
                            static_cast<int>(step.of_newer), static_cast<float>(of_flux)};
    scatter<d>(gpu, laplacian, exchange, planes.channels, starts_at_end, older.data());
    starts_at_end = !starts_at_end;
    std::swap(newer, older);
  }
  const auto result = [last = newer.data()] ZONO_ANYWHERE(index_t i) { return last[i]; };
  const auto deliver = [=, quantum = 1 / unit]
      ZONO_ANYWHERE(index_t i, int sum) { image[i] = quantum * static_cast<float>(sum); };
  move_each(gpu, "diffusion.deliver", count, result, deliver);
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
