// The GPU's steps from bounds to a graph.

#include <cstdint>
#include <limits>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "core/math/atomics.hpp"
#include "core/math/integers.hpp"
#include "lattice/steps.hpp"

namespace zono::lattice {
namespace {

constexpr int kSurveyLoads = 8;

/// Blocks have a multiple of the stored axes as threads, so each thread stays on one axis while the
/// warp reads contiguously.
template <Real T>
__global__ __launch_bounds__(1024) void survey_kernel(Predecessor predecessor,
                                                      const __grid_constant__ Points<T> points,
                                                      Box* box) {
  predecessor.await();
  __shared__ Box block_box;
  if (threadIdx.x == 0) {
    block_box = {};
  }
  __syncthreads();

  const int axis = points.grid_axes + threadIdx.x % points.stored_axes();
  const T limit = points.limit(axis);
  const index_t count = points.count * points.stored_axes();
  const index_t stride = index_t{gridDim.x} * blockDim.x;
  T lowest = limit;
  T highest = -limit;
  for (index_t first = thread_index(); first < count; first += kSurveyLoads * stride) {
    std::array<T, kSurveyLoads> loaded;
    std::array<index_t, kSurveyLoads> indices;
#pragma unroll
    for (int i = 0; i < kSurveyLoads; ++i) {
      indices[i] = first + i * stride < count ? first + i * stride : first;
      loaded[i] = points.features.data[indices[i]];
    }
#pragma unroll
    for (int i = 0; i < kSurveyLoads; ++i) {
      if (std::fabs(loaded[i]) <= limit) {
        lowest = std::fmin(lowest, loaded[i]);
        highest = std::fmax(highest, loaded[i]);
      } else {
        points.features.check.fail(indices[i]);
        atomic_max(box->has_bad_point, 1U);
      }
    }
  }
  if (lowest <= highest) {
    block_box.include(axis, points.in_sigmas(axis, lowest), points.in_sigmas(axis, highest));
  }
  __syncthreads();
  if (threadIdx.x < points.stored_axes()) {
    box->include(axis, block_box);
  }
}

/// Estimates from a sample whether a vertex has more than about 250 candidates: up to there,
/// float32 atomics keep a splat within its bound. Owners share counters, which can only
/// overestimate.
struct CrowdCounter {
  static constexpr unsigned kSampleOneIn = 8;
  static constexpr unsigned kMostSamples = 32;
  static constexpr index_t kCandidatesPerCounter = 16;

  std::uint32_t* counters;
  std::uint32_t size;

  __device__ bool overflows_with(std::uint32_t candidate, std::uint32_t owner) const {
    const auto scramble = [](std::uint32_t number) {
      return hash_key(SmallSize<1, true>(1), {number}) >> 32;
    };
    return scramble(candidate) % kSampleOneIn == 0 &&
           atomicAdd(&counters[__umulhi(scramble(owner), size)], 1) == kMostSamples;
  }
};

template <class Words>
__global__ __launch_bounds__(kBlockSize) void number_kernel(Predecessor predecessor, Words words,
                                                            const Candidates candidates,
                                                            KeyTable table, CrowdCounter crowds,
                                                            Numbering* numbering) {
  predecessor.await();
  __shared__ int owned_in_block;
  __shared__ std::uint32_t before_block;
  if (threadIdx.x == 0) {
    owned_in_block = 0;
  }
  __syncthreads();

  const index_t candidate = thread_index();
  const bool exists = candidate < candidates.count;
  const std::uint32_t owner = exists ? table.insert(words, candidate) : 0;
  const bool owns = exists && owner == candidate;
  __syncwarp();
  const int place = owns ? atomicAdd(&owned_in_block, 1) : 0;
  __syncthreads();
  // The block's atomic and the crowd's are under way together.
  const bool numbers_block = threadIdx.x == kBlockSize - 1 && owned_in_block > 0;
  const std::uint32_t before = numbers_block ? atomicAdd(&numbering->vertices, owned_in_block) : 0;
  if (exists) {
    candidates.owners[candidate] = owner;
    if (!owns && crowds.overflows_with(candidate, owner)) {
      numbering->may_be_crowded = 1;
    }
  }
  if (numbers_block) {
    before_block = before;
  }
  __syncthreads();
  if (owns) {
    candidates.vertices[candidate] = before_block + place + 1;
  }
}

/// A block takes a warp's worth of vertices, with a warp for each axis.
template <class Words>
__global__ __launch_bounds__(kWarpSize* kMaxCorners) void link_kernel(
    Predecessor predecessor, Words words, const __grid_constant__ Linking linking) {
  predecessor.await();
  const index_t vertex = index_t{blockIdx.x} * kWarpSize + threadIdx.x;
  const int axis = threadIdx.y;
  if (vertex >= linking.rows) {
    return;
  }
  std::uint32_t neighbour = kAbsent;
  if (vertex != kAbsent) {
    const auto key = linking.key_ahead(words, vertex, axis);
    const std::uint64_t hash = hash_key(words, key);
    if (!linking.bloom.is_used() || linking.bloom.may_hold(hash)) {
      neighbour = linking.table.find(words, key, hash);
    }
  }
  linking.connect(vertex, axis, neighbour);
}

}  // namespace

void link(const CudaBackend& gpu, const Linking& linking) {
  const Grid grid{ceil_div<index_t>(linking.rows, kWarpSize), dim3(kWarpSize, linking.axes)};
  with_words(linking.words, [&]<class Words>(Words words) {
    launch(gpu, "lattice.link", link_kernel<Words>, grid, words, linking);
  });
}

template <Real T>
Box survey(const CudaBackend& gpu, const Points<T>& points) {
  if (points.count * points.stored_axes() == 0) {
    return {};
  }
  auto box = zeros<Box>(gpu, 1);
  const index_t threads = 1024 / points.stored_axes() * points.stored_axes();
  const index_t blocks = ceil_div(points.count * points.stored_axes(), threads * kSurveyLoads);
  const Grid grid{.blocks = std::min<index_t>(blocks, 2 * gpu.multiprocessors()),
                  .threads = dim3(threads)};
  launch(gpu, "lattice.survey", survey_kernel<T>, grid, points, box.data());
  return fetch(gpu, box.data());
}

Numbering number_vertices(const CudaBackend& gpu, const Candidates& candidates) {
  // One allocation, so that one call clears it: the table, the crowd's counters, and the result.
  const index_t buckets = KeyTable::buckets_to_merge(candidates.count);
  const index_t counters = candidates.count / CrowdCounter::kCandidatesPerCounter + 1;
  auto memory = zeros<KeyTable::Bucket>(gpu, buckets + ceil_div<index_t>(counters, 4) + 1);
  const KeyTable table(memory.span().first(buckets), candidates.keys, candidates.count);
  const CrowdCounter crowds{reinterpret_cast<std::uint32_t*>(memory.data() + buckets),
                            static_cast<std::uint32_t>(counters)};
  auto* numbering = reinterpret_cast<Numbering*>(&memory.span().back());

  with_words(candidates.words, [&]<class Words>(Words words) {
    launch(gpu, "lattice.number", number_kernel<Words>, grid_for(candidates.count), words,
           candidates, table, crowds, numbering);
  });
  return fetch(gpu, numbering);
}

template Box survey(const CudaBackend&, const Points<float>&);
template Box survey(const CudaBackend&, const Points<double>&);

}  // namespace zono::lattice
