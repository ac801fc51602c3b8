// One block links a tile's entries into a list for each candidate. A thread then sums some channels
// along one list, so that global memory sees one atomic for each candidate, not for each entry.

#include <array>
#include <cstdint>
#include <type_traits>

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

template <Real Sum, int kSize>
__device__ void atomic_add_pack(Sum* to, const std::array<Sum, kSize>& values) {
#if __CUDA_ARCH__ >= 900
  if constexpr (kSize == 4) {
    atomicAdd(reinterpret_cast<float4*>(to), {values[0], values[1], values[2], values[3]});
  } else if constexpr (kSize == 2) {
    atomicAdd(reinterpret_cast<float2*>(to), {values[0], values[1]});
  } else {
    atomicAdd(to, values[0]);
  }
#else
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    atomicAdd(to + i, values[i]);
  }
#endif
}

/// Lanes in a run with one candidate link to each other, and only the first touches the list's head.
__device__ int link_entry(int node, int local, int* heads) {
  const bool starts_run = __shfl_up_sync(kWholeWarp, local, 1) != local || lane_index() == 0;
  const unsigned later_starts = __ballot_sync(kWholeWarp, starts_run) & ~lanes_up_to_this();
  const int last_lane = __popc((later_starts - 1) & ~later_starts) - 1;
  return starts_run ? atomicExch(&heads[local], node + last_lane - lane_index()) : node - 1;
}

template <class Size, int kPackSize, Real T, Real Sum>
__global__ __launch_bounds__(kTileSize<Size>) void splat_kernel(Size size, const __grid_constant__ SplatJob<T, Sum> job) {
  using Values = Pack<T, kPackSize>;
  constexpr int kTile = kTileSize<Size>;
  extern __shared__ double2 shared[];
  auto* nodes = reinterpret_cast<Node<T>*>(shared);
  auto* heads = reinterpret_cast<int*>(nodes + kTile * size());
  auto* band = reinterpret_cast<Values*>(heads + kTile * size());

  const TileRange range = job.corners.ranges[blockIdx.x];
  const index_t entry = first_entry(size);
  std::array<int, Size::kMost> locals;
  std::array<T, Size::kMost> weights;
  size.each([&](int k) {
    locals[k] = job.corners.locals[entry + k * kGroup];
    weights[k] = job.corners.weights[entry + k * kGroup];
  });

  // Threads form a table with a column for each pack of the band.
  const int rows = kTile / job.band_packs;
  const int row = threadIdx.x / job.band_packs;
  const int column = threadIdx.x - row * job.band_packs;
  const Patch patch = job.corners.tiling.patch(blockIdx.x);
  const auto is_active = [&](index_t channel) { return row < rows && channel < job.sums.width; };
  const auto read_band = [&](index_t channel) {
    for (int place = row; place < kTile && is_active(channel); place += rows) {
      const index_t point = patch.point(place);
      band[place * job.band_packs + column] = point < 0 ? Values{} : job.signal.template read<kPackSize>(point, channel);
    }
  };
  const auto sum_lists = [&](Sum* sums) {
    for (int local = row; local < range.count; local += rows) {
      const index_t vertex = job.corners.vertices[range.first + local];
      std::array<Sum, kPackSize> sum{};
      for (int at = heads[local]; at != kEndOfList;) {
        const Node<T> node = nodes[at];
        const Values values = band[(at & (kTile - 1)) * job.band_packs + column];
#pragma unroll
        for (int i = 0; i < kPackSize; ++i) {
          sum[i] += Sum{node.weight} * values.lanes[i];
        }
        at = node.next;
      }
      if (vertex != kAbsent) {
        atomic_add_pack<Sum, kPackSize>(sums + vertex * job.sums.stride, sum);
      }
    }
  };

  index_t channel = column * kPackSize;
  read_band(channel);
  for (int local = threadIdx.x; local < range.count; local += kTile) {
    heads[local] = kEndOfList;
  }
  __syncthreads();
  size.each([&](int k) {
    const int node = k * kTile + threadIdx.x;
    nodes[node] = {weights[k], link_entry(node, locals[k], heads)};
  });

  for (int plane = 0;;) {
    __syncthreads();
    if (is_active(channel)) {
      sum_lists(job.sums.plane(plane).data + channel);
    }
    plane = plane + 1 == job.planes ? 0 : plane + 1;
    channel += plane == 0 ? job.band_packs * kPackSize : 0;
    if (channel - column * kPackSize >= job.sums.width) {
      return;
    }
    __syncthreads();
    if (plane == 0) {
      read_band(channel);
    }
    const T* next = plane == 0 ? job.corners.weights : job.moment_weights + (plane - 1) * job.entries;
    size.each([&](int k) { nodes[k * kTile + threadIdx.x].weight = next[entry + k * kGroup]; });
  }
}

template <int kPackSize, Real T, Real Sum>
void splat_into(const CudaBackend& gpu, const Corners<T>& corners, const Signal<T>& signal,
                const T* moment_weights, Field<Sum>& sums) {
  const index_t tile_size = corners.tiling.tile_size();
  const index_t list_bytes = tile_size * corners.per_point * (sizeof(Node<T>) + sizeof(int));
  const index_t column_bytes = tile_size * kPackSize * sizeof(T);
  const index_t most_packs = std::min<index_t>((kSharedBytes - list_bytes) / column_bytes, kWarpSize);
  const index_t packs = sums.width() / kPackSize;
  const auto band_packs = static_cast<int>(ceil_div(packs, ceil_div(packs, most_packs)));

  gpu.zero(sums.view().data, sums.size() * sizeof(Sum));
  const SplatJob<T, Sum> job{corners.view(), signal, moment_weights, corners.entries(), sums.planes(), band_packs, sums.view()};
  const Grid grid{.blocks = corners.tiling.tiles(),
                  .threads = dim3(tile_size),
                  .shared_bytes = static_cast<std::size_t>(list_bytes + band_packs * column_bytes)};
  with_corners(corners.per_point - 1, [&]<class Size>(Size size) {
    launch(gpu, "lattice.splat", splat_kernel<Size, kPackSize, T, Sum>, grid, size, job);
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
    splat_into<1>(gpu, corners, signal, moment_weights, field);
  } else if (corners.may_be_crowded) {
    Field<double> sums(gpu, field.rows(), field.width(), field.planes());
    splat_into<1>(gpu, corners, signal, moment_weights, sums);
    for_each(gpu, "lattice.round_sums", sums.size(), RoundSum{sums.view().data, field.view().data});
  } else {
    with_pack_size(field.width(), [&]<int kPackSize>() {
      splat_into<kPackSize>(gpu, corners, signal, moment_weights, field);
    });
  }
}

template void splat(const CudaBackend&, const Corners<float>&, const Signal<float>&, const float*, Field<float>&);
template void splat(const CudaBackend&, const Corners<double>&, const Signal<double>&, const double*, Field<double>&);

}  // namespace zono::lattice
