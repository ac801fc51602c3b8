// One block links a tile's entries into a list for each candidate. A thread then sums some channels
// along one list, so that global memory sees one atomic for each candidate, not for each entry.

#include <array>
#include <cstdint>
#include <type_traits>

#include "core/math/integers.hpp"
#include "lattice/cuda/tile.cuh"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

constexpr int kEndOfList = -1;

/// Entry k of the tile's point p is node k * (tile size) + p.
template <Real T>
struct alignas(2 * sizeof(T)) Node {
  T weight;
  int next;
};

template <Real T, Real Sum>
struct SplatJob {
  CornersView<T> corners;
  Signal<T> signal;
  const T* moment_weights;
  index_t entries;
  int planes;
  int band_packs;  ///< How much of each row shared memory holds at a time.
  FieldView<Sum> sums;
};

/// Neighbouring lanes of one list link to each other, and only the first touches its head.
__device__ int link_entry(int node, int list, int* heads) {
  const bool starts_run = __shfl_up_sync(kWholeWarp, list, 1) != list || lane_index() == 0;
  const unsigned later_starts = __ballot_sync(kWholeWarp, starts_run) & ~lanes_up_to_this();
  const int last_lane = __popc((later_starts - 1) & ~later_starts) - 1;
  return starts_run ? atomicExch(&heads[list], node + last_lane - lane_index()) : node - 1;
}

/// The work of one thread. Threads form a table with a column for each pack of the band of channels
/// that is in shared memory; `kIsNarrow` says that rows are one pack, the common case.
template <class Size, int kPackSize, bool kIsNarrow, Real T, Real Sum>
class Splatter {
 public:
  __device__ Splatter(Size size, const SplatJob<T, Sum>& job, void* shared)
      : size_(size),
        job_(job),
        range_(job.corners.ranges[blockIdx.x]),
        nodes_(static_cast<Node<T>*>(shared)),
        heads_(reinterpret_cast<int*>(nodes_ + kTile * size())),
        band_(reinterpret_cast<Values*>(heads_ + kTile * size())),
        rows_(kTile / packs()),
        row_(threadIdx.x / packs()),
        column_(threadIdx.x - row_ * packs()) {
    // Few lists would leave few threads to walk far, so those are split by warp.
    while (kIsNarrow && (kWarpSize << split_bits_) < kTile &&
           range_.count << split_bits_ <= kTile / 2) {
      ++split_bits_;
    }
  }

  __device__ void run() const {
    const index_t entry = first_entry(size_);
    std::array<int, Size::kMost> locals;
    std::array<T, Size::kMost> weights;
    size_.each([&](int k) {
      locals[k] = job_.corners.locals[entry + k * kGroup];
      weights[k] = job_.corners.weights[entry + k * kGroup];
    });
    read_band(0);
    for (int list = threadIdx.x; list < lists(); list += kTile) {
      heads_[list] = kEndOfList;
    }
    __syncthreads();
    const int part = threadIdx.x / kWarpSize & ((1 << split_bits_) - 1);
    size_.each([&](int k) {
      const int node = k * kTile + threadIdx.x;
      nodes_[node] = {weights[k], link_entry(node, (locals[k] << split_bits_) + part, heads_)};
    });

    for (int first = 0; first < job_.sums.width; first += packs() * kPackSize) {
      for (int plane = 0; plane < job_.planes; ++plane) {
        if (first > 0 || plane > 0) {
          __syncthreads();
          if (plane == 0) {
            read_band(first);
          }
          const T* next =
              plane == 0 ? job_.corners.weights : job_.moment_weights + (plane - 1) * job_.entries;
          size_.each(
              [&](int k) { nodes_[k * kTile + threadIdx.x].weight = next[entry + k * kGroup]; });
        }
        __syncthreads();
        if (is_active(first)) {
          sum_lists(job_.sums.plane(plane).from_column(first + column_ * kPackSize));
        }
      }
      if (kIsNarrow) {
        break;
      }
    }
  }

 private:
  using Values = Pack<T, kPackSize>;
  static constexpr int kTile = kTileSize<Size>;

  __device__ int packs() const { return kIsNarrow ? 1 : job_.band_packs; }
  __device__ int lists() const { return range_.count << split_bits_; }

  __device__ bool is_active(int first) const {
    return kIsNarrow || (row_ < rows_ && first + column_ * kPackSize < job_.sums.width);
  }

  __device__ void read_band(int first) const {
    const Patch patch = job_.corners.tiling.patch(blockIdx.x);
    for (int place = row_; place < kTile && is_active(first); place += rows_) {
      const index_t point = patch.point(place);
      band_[place * packs() + column_] =
          point < 0 ? Values{}
                    : job_.signal.template read<kPackSize>(point, first + column_ * kPackSize);
    }
  }

  __device__ void sum_lists(const FieldView<Sum>& sums) const {
    const int parts = 1 << split_bits_;
    for (int list = row_; list < lists(); list += rows_) {
      const std::uint32_t vertex = job_.corners.vertices[range_.first + (list >> split_bits_)];
      std::array<Sum, kPackSize> sum{};
      for (int at = heads_[list]; at != kEndOfList;) {
        const Node<T> node = nodes_[at];
        const Values values = band_[(at & (kTile - 1)) * packs() + column_];
#pragma unroll
        for (int i = 0; i < kPackSize; ++i) {
          sum[i] = multiply_add<Sum>(node.weight, values.lanes[i], sum[i]);
        }
        at = node.next;
      }
      for (int distance = 1; distance < parts; distance *= 2) {
        const unsigned lanes_with_lists =
            kWholeWarp >> std::max(list - lane_index() + kWarpSize - lists(), 0);
#pragma unroll
        for (Sum& lane : sum) {
          lane += __shfl_xor_sync(lanes_with_lists, lane, distance);
        }
      }
      if (vertex != kAbsent && (list & (parts - 1)) == 0) {
        atomic_add_pack(sums.row(vertex), sum);
      }
    }
  }

  Size size_;
  const SplatJob<T, Sum>& job_;
  TileRange range_;
  Node<T>* nodes_;
  int* heads_;
  Values* band_;
  int rows_;
  int row_;
  int column_;
  int split_bits_ = 0;
};

template <class Size, int kPackSize, bool kIsNarrow, Real T, Real Sum>
__global__ __launch_bounds__(kTileSize<Size>) void splat_kernel(
    Predecessor predecessor, Size size, const __grid_constant__ SplatJob<T, Sum> job) {
  predecessor.await();
  extern __shared__ double2 shared[];
  Splatter<Size, kPackSize, kIsNarrow, T, Sum>(size, job, shared).run();
}

template <int kPackSize, bool kIsNarrow, Real T, Real Sum>
void splat_into(const CudaBackend& gpu, const Corners<T>& corners, const Signal<T>& signal,
                const T* moment_weights, Field<Sum>& sums) {
  const index_t tile_size = corners.tiling.tile_size();
  const index_t list_bytes = tile_size * corners.per_point * (sizeof(Node<T>) + sizeof(int));
  const index_t column_bytes = tile_size * kPackSize * sizeof(T);
  const index_t most_packs =
      std::min<index_t>((kSharedBytes - list_bytes) / column_bytes, kWarpSize);
  const index_t packs = sums.width() / kPackSize;
  const auto band_packs = static_cast<int>(ceil_div(packs, ceil_div(packs, most_packs)));

  gpu.zero(sums.view().data, sums.size() * sizeof(Sum));
  const SplatJob<T, Sum> job{corners.view(), signal,     moment_weights, corners.entries(),
                             sums.planes(),  band_packs, sums.view()};
  const Grid grid{.blocks = corners.tiling.tiles(),
                  .threads = dim3(tile_size),
                  .shared_bytes = static_cast<std::size_t>(list_bytes + band_packs * column_bytes)};
  with_corners(corners.per_point - 1, [&]<class Size>(Size size) {
    launch(gpu, "lattice.splat", splat_kernel<Size, kPackSize, kIsNarrow, T, Sum>, grid, size, job);
  });
}

struct RoundSum {
  const double* sums;
  float* field;

  __device__ void operator()(index_t i) const { field[i] = static_cast<float>(sums[i]); }
};

}  // namespace

// Doubles have no vector atomics, but those of neighbouring lanes travel together.
template <Real T>
void splat(const CudaBackend& gpu, const Corners<T>& corners, const Signal<T>& signal,
           const T* moment_weights, Field<T>& field) {
  if constexpr (std::is_same_v<T, double>) {
    splat_into<1, false>(gpu, corners, signal, moment_weights, field);
  } else if (corners.may_be_crowded) {
    Field<double> sums(gpu, field.rows(), field.width(), field.planes());
    splat_into<1, false>(gpu, corners, signal, moment_weights, sums);
    for_each(gpu, "lattice.round_sums", sums.size(), RoundSum{sums.view().data, field.view().data});
  } else if (field.width() == 2) {
    splat_into<2, true>(gpu, corners, signal, moment_weights, field);
  } else if (field.width() == 4) {
    splat_into<4, true>(gpu, corners, signal, moment_weights, field);
  } else {
    splat_into<4, false>(gpu, corners, signal, moment_weights, field);
  }
}

template void splat(const CudaBackend&, const Corners<float>&, const Signal<float>&, const float*,
                    Field<float>&);
template void splat(const CudaBackend&, const Corners<double>&, const Signal<double>&,
                    const double*, Field<double>&);

}  // namespace zono::lattice
