// The fused sweep on a GPU. A block keeps its tile's probabilities in shared memory. First a thread
// updates a point. Then, with the entries sorted by vertex, a thread sums one pack of labels along
// one chunk of them: equal chunks keep all busy, however few vertices the tile has.

#include <cuda_pipeline.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <numeric>
#include <type_traits>
#include <vector>

#include "core/call/call.hpp"
#include "core/math/integers.hpp"
#include "core/math/scalars.hpp"
#include "image/crf/fused.hpp"
#include "lattice/cuda/tile.cuh"

namespace zono::image::crf {
namespace {

using lattice::CornersView;
using lattice::FieldView;
using lattice::kGroup;

constexpr int kTileBits = 8;
constexpr int kTile = 1 << kTileBits;
constexpr int kMostTerms = 4;
constexpr int kMostCorners = 12;  // Of all terms together: they stay in registers.

/// The nine corners of a colour image make a chunk for each of 32 teams.
constexpr int kChunk = 72;
constexpr int kChunkStride = kChunk + 2;  // Chunks start in different banks.

ZONO_INLINE int count_chunks(int corners) { return ceil_div(corners * kTile, kChunk); }

/// Shared memory serves eight lanes at a time, without conflicts if they read one row.
ZONO_INLINE unsigned team_size(unsigned packs) { return packs > 4 && packs < 8 ? 8 : packs; }

/// With more candidates at one vertex, float32 atomics would lose digits.
constexpr unsigned kMostCandidates = 1024;

template <Real T>
struct alignas(2 * sizeof(T)) Entry {
  T weight;
  std::uint32_t vertex_and_place;

  __device__ std::uint32_t vertex() const { return vertex_and_place >> kTileBits; }
  __device__ int place() const { return vertex_and_place & (kTile - 1); }
};

constexpr index_t kMostRows = index_t{1} << (32 - kTileBits);

template <Real T>
struct TermJob {
  CornersView<T> corners;
  const std::uint16_t* ranks;
  Factors<T> before;
  Factors<T> after;
  FieldView<const T> messages;
  FieldView<T> sums;
};

template <Real T>
struct SweepJob {
  std::array<TermJob<T>, kMostTerms> terms;
  const T* logits;
  T* probabilities;
  unsigned labels;
  unsigned packs;
  bool slices;
  bool splats;
  Check overflow;
};

/// An odd number of packs from row to row spares threads that each read their own from conflicts.
ZONO_INLINE index_t row_stride(index_t packs) { return packs | 1; }

__device__ float quick_exp(float x) { return __expf(x); }
__device__ double quick_exp(double x) { return exp(x); }

/// The corners of two terms, known when compiling.
template <int kFirst, int kSecond>
struct TwoTerms : SmallSize<kFirst + kSecond, true> {
  TwoTerms() : SmallSize<kFirst + kSecond, true>(kFirst + kSecond) {}

  ZONO_INLINE static int term_of(int corner) { return corner < kFirst ? 0 : 1; }
  ZONO_INLINE static int place_in_term(int corner) {
    return corner < kFirst ? corner : corner - kFirst;
  }
};

/// The corners of any terms.
struct AnyTerms : SmallSize<kMostCorners, false> {
  using SmallSize::SmallSize;

  std::array<int, kMostCorners> terms{};
  std::array<int, kMostCorners> places{};

  ZONO_INLINE int term_of(int corner) const { return terms[corner]; }
  ZONO_INLINE int place_in_term(int corner) const { return places[corner]; }
};

/// The work of one thread. `Size` numbers the corners of all terms.
template <class Size, Real T>
class Sweeper {
 public:
  __device__ Sweeper(const Size& size, const SweepJob<T>& job, void* shared)
      : size_(size),
        job_(job),
        patch_(job.terms[0].corners.tiling.patch(blockIdx.x)),
        group_(threadIdx.x - lane_index()),
        stride_(static_cast<int>(row_stride(job.packs))),
        rows_(static_cast<Labels<T>*>(shared)),
        entries_(reinterpret_cast<Entry<T>*>(rows_ + kTile * stride_)) {}

  __device__ void run() const {
    start_loading_logits();
    const index_t point = patch_.point(threadIdx.x);
    const Corners corners = read_corners(point < 0 ? patch_.first : point);
    __pipeline_wait_prior(0);
    __syncwarp();
    if (point >= 0) {
      softmax(add_messages(corners));
    } else {
      each_own([](Labels<T>& pack, int /*column*/) { pack = {}; });
    }
    __syncthreads();
    if (job_.probabilities != nullptr) {
      write_probabilities();
    }
    if (job_.splats) {
      const int teams = kTile / team_size(job_.packs);
      const int team = threadIdx.x / team_size(job_.packs);
      const int column = threadIdx.x - team * team_size(job_.packs);
      const bool has_work = team < teams && column < job_.packs;
      for (int chunk = team; has_work && chunk < count_chunks(size_()); chunk += teams) {
        sum_chunk(chunk, column);
      }
    }
  }

 private:
  struct Corners {
    std::array<const T*, Size::kMost> rows;
    std::array<T, Size::kMost> weights;
  };

  template <class Body>
  __device__ void each_own(const Body& body) const {
    for (int column = 0; column < job_.packs; ++column) {
      body(rows_[threadIdx.x * stride_ + column], column * kPackSize);
    }
  }

  /// The rows of a warp's points are one stretch of memory.
  __device__ void start_loading_logits() const {
    constexpr unsigned kPieces = sizeof(Labels<T>) / sizeof(uint4);
    const unsigned per_row = job_.packs * kPieces;
    const unsigned count = patch_.group_size(group_) * per_row;
    const auto* from = reinterpret_cast<const uint4*>(job_.logits) + patch_.point(group_) * per_row;
    auto* to = reinterpret_cast<uint4*>(rows_ + group_ * stride_);
    const unsigned gap = stride_ * kPieces - per_row;
    for (unsigned i = lane_index(); i < count; i += kWarpSize) {
      __pipeline_memcpy_async(to + i + i / per_row * gap, from + i, sizeof(uint4));
    }
    __pipeline_commit();
  }

  /// Also puts the point's entries in their sorted places.
  __device__ Corners read_corners(index_t point) const {
    std::array<std::uint32_t, Size::kMost> vertices;
    std::array<int, Size::kMost> ranks;
    Corners corners;
    std::array<T, Size::kMost> entering;
    // All loads come before the stores, which a compiler would not let them pass.
    size_.each([&](int k) {
      const TermJob<T>& term = job_.terms[size_.term_of(k)];
      const int place = size_.place_in_term(k);
      const index_t entry =
          term.corners.entry(index_t{blockIdx.x} * kTile + threadIdx.x, 0) + place * kGroup;
      vertices[k] = __ldcs(term.corners.locals + entry);
      corners.weights[k] = __ldcs(term.corners.weights + entry);
      ranks[k] = (k - place) * kTile + __ldcs(term.ranks + entry);
    });
    size_.each([&](int k) {
      const TermJob<T>& term = job_.terms[size_.term_of(k)];
      vertices[k] = term.corners.vertices_of_tile(blockIdx.x)[vertices[k]];
      entering[k] = corners.weights[k] * term.before[point];
      corners.weights[k] *= term.after[point];
    });
    size_.each([&](int k) {
      const unsigned rank = ranks[k];
      entries_[rank + rank / kChunk * (kChunkStride - kChunk)] = {
          entering[k], vertices[k] << kTileBits | threadIdx.x};
      corners.rows[k] = job_.terms[size_.term_of(k)].messages.row(vertices[k]);
    });
    return corners;
  }

  /// The best score so far, and the sum of the odds against it.
  struct Odds {
    T best = std::numeric_limits<T>::lowest();
    T total = 0;
  };

  __device__ Odds add_messages(const Corners& corners) const {
    Odds odds;
    each_own([&](Labels<T>& pack, int column) {
      Labels<T> scores = pack;
      if (job_.slices) {
        size_.each([&](int k) {
          scores.add(corners.weights[k], Labels<T>::load(corners.rows[k] + column));
        });
        pack = scores;
      }
      const T before = odds.best;
      each<kPackSize>([&](int i) { odds.best = greater(odds.best, scores.lanes[i]); });
      odds.total *= quick_exp(before - odds.best);
      each<kPackSize>([&](int i) { odds.total += quick_exp(scores.lanes[i] - odds.best); });
    });
    return odds;
  }

  /// A second exponential costs less than another pass through shared memory.
  __device__ void softmax(const Odds& odds) const {
    const T share = 1 / odds.total;
    if (!std::isfinite(odds.total + share)) {
      job_.overflow.fail(0);
    }
    each_own([&](Labels<T>& pack, int /*column*/) {
      Labels<T> scores = pack;
      each<kPackSize>(
          [&](int i) { scores.lanes[i] = share * quick_exp(scores.lanes[i] - odds.best); });
      pack = scores;
    });
  }

  __device__ void write_probabilities() const {
    const unsigned count = patch_.group_size(group_) * job_.labels;
    const T* from = reinterpret_cast<const T*>(rows_ + group_ * stride_);
    T* to = job_.probabilities + patch_.point(group_) * job_.labels;
    const unsigned gap = stride_ * kPackSize - job_.labels;
    for (unsigned i = lane_index(); i < count; i += kWarpSize) {
      to[i] = from[i + i / job_.labels * gap];
    }
  }

  __device__ void sum_chunk(int chunk, int column) const {
    struct alignas(16) Batch {
      std::array<Entry<T>, 4> entries;
    };
    const auto sums_at = [&](int rank) {
      return job_.terms[size_.term_of(rank / kTile)].sums.from_column(column * kPackSize);
    };
    const auto* batch = reinterpret_cast<const Batch*>(entries_ + chunk * kChunkStride);
    const int end = min((chunk + 1) * kChunk, size_() * kTile);
    FieldView<T> sums = sums_at(chunk * kChunk);
    std::uint32_t vertex = batch->entries[0].vertex();
    Labels<T> sum{};
    const auto flush = [&](std::uint32_t next_vertex) {
      lattice::atomic_add_pack(sums.row(vertex), sum.lanes);
      vertex = next_vertex;
      sum = {};
    };
    for (int rank = chunk * kChunk; rank < end; rank += 4, ++batch) {
      const Batch loaded = *batch;
      std::array<Labels<T>, 4> values;
      each<4>([&](int i) { values[i] = rows_[loaded.entries[i].place() * stride_ + column]; });
      if (rank % kTile == 0) {  // Another term may begin.
        flush(loaded.entries[0].vertex());
        sums = sums_at(rank);
      }
      each<4>([&](int i) {
        if (loaded.entries[i].vertex() != vertex) {
          flush(loaded.entries[i].vertex());
        }
        sum.add(loaded.entries[i].weight, values[i]);
      });
    }
    flush(vertex);
  }

  const Size& size_;
  const SweepJob<T>& job_;
  lattice::Patch patch_;
  int group_;
  int stride_;
  Labels<T>* rows_;
  Entry<T>* entries_;
};

template <class Size, Real T>
__global__ __launch_bounds__(kTile, sizeof(T) == 4 ? 4 : 2) void sweep_kernel(
    Predecessor predecessor, const __grid_constant__ Size size,
    const __grid_constant__ SweepJob<T> job) {
  predecessor.await();
  extern __shared__ double2 shared[];
  Sweeper<Size, T>(size, job, shared).run();
}

/// A counting sort. If `tallies` are given, it counts the candidates of each vertex too.
template <Real T>
__global__ __launch_bounds__(kTile) void rank_kernel(Predecessor predecessor,
                                                     const CornersView<T> corners,
                                                     std::uint16_t* ranks, unsigned* tallies,
                                                     Check crowded) {
  predecessor.await();
  __shared__ int counts[kMostCorners * kTile];
  __shared__ int placed;
  const lattice::TileRange range = corners.ranges[blockIdx.x];
  for (int local = threadIdx.x; local < range.count; local += kTile) {
    counts[local] = 0;
    if (tallies != nullptr &&
        atomicAdd(tallies + corners.vertices[range.first + local], 1) == kMostCandidates) {
      crowded.fail(0);
    }
  }
  if (threadIdx.x == 0) {
    placed = 0;
  }
  const SmallSize<kMostCorners, false> size(corners.per_point);
  const index_t entry = corners.entry(thread_index(), 0);
  std::array<int, kMostCorners> locals;
  size.each([&](int k) { locals[k] = corners.locals[entry + k * kGroup]; });
  __syncthreads();
  std::array<int, kMostCorners> within;
  size.each([&](int k) { within[k] = atomicAdd(&counts[locals[k]], 1); });
  __syncthreads();
  for (int local = threadIdx.x; local < range.count; local += kTile) {
    counts[local] = atomicAdd(&placed, counts[local]);
  }
  __syncthreads();
  size.each([&](int k) { ranks[entry + k * kGroup] = counts[locals[k]] + within[k]; });
}

template <Real T>
int count_corners(const Model<T>& model) {
  int corners = 0;
  for (const Term<T>* term : model.terms) {
    corners += term->lattice.sources.per_point;
  }
  return corners;
}

template <Real T>
std::size_t shared_bytes(const Model<T>& model) {
  return kTile * row_stride(model.table.width() / kPackSize) * sizeof(Labels<T>) +
         count_chunks(count_corners(model)) * kChunkStride * sizeof(Entry<T>);
}

/// Calls `body(size)` for terms with so many corners each. Those of grey and colour images, and of
/// grey volumes, are compiled in.
template <class Body>
void with_size(const std::vector<int>& corners, const Body& body) {
  if (corners == std::vector{3, 4}) {
    body(TwoTerms<3, 4>());
  } else if (corners == std::vector{3, 6}) {
    body(TwoTerms<3, 6>());
  } else if (corners == std::vector{4, 5}) {
    body(TwoTerms<4, 5>());
  } else {
    AnyTerms size(std::reduce(corners.begin(), corners.end()));
    for (int term = 0, k = 0; term < std::ssize(corners); ++term) {
      for (int place = 0; place < corners[term]; ++place, ++k) {
        size.terms[k] = term;
        size.places[k] = place;
      }
    }
    body(size);
  }
}

template <Real T>
bool fits_kernel(const Model<T>& model) {
  const auto is_small = [](const Term<T>* term) {
    return term->lattice.sources.tiling.tile_size() == kTile &&
           term->lattice.graph.rows() <= kMostRows;
  };
  return terms_share_tiles(model) && model.terms.size() <= kMostTerms &&
         count_corners(model) <= kMostCorners && std::ranges::all_of(model.terms, is_small);
}

}  // namespace

template <Real T>
std::optional<Fusion> plan_fusion(const CudaBackend& gpu, const Model<T>& model) {
  if (!fits_kernel(model) || shared_bytes(model) > static_cast<std::size_t>(most_shared_bytes())) {
    return std::nullopt;
  }
  Fusion fusion;
  const Call crowds(gpu);
  bool has_counted = false;
  for (const Term<T>* term : model.terms) {
    const lattice::Corners<T>& corners = term->lattice.sources;
    const bool counts = std::is_same_v<T, float> && corners.may_be_crowded &&
                        corners.tiling.tiles() > kMostCandidates;
    has_counted |= counts;
    auto tallies = counts ? zeros<unsigned>(gpu, term->lattice.graph.rows()) : Array<unsigned, 1>();
    fusion.ranks.push_back(gpu.allocate<std::uint16_t>(corners.entries()));
    launch(gpu, "crf.rank", rank_kernel<T>, {corners.tiling.tiles(), kTile}, corners.view(),
           fusion.ranks.back().data(), tallies.data(), crowds.finding());
  }
  return has_counted && crowds.first_failure() ? std::nullopt : std::optional(std::move(fusion));
}

template <Real T>
void sweep_fused(const CudaBackend& gpu, const Model<T>& model, const Fusion& fusion,
                 const Sweep<T>& sweep) {
  SweepJob<T> job{.terms = {},
                  .logits = model.logits,
                  .probabilities = sweep.probabilities,
                  .labels = static_cast<unsigned>(model.table.labels),
                  .packs = static_cast<unsigned>(model.table.width() / kPackSize),
                  .slices = !sweep.messages.empty(),
                  .splats = !sweep.sums.empty(),
                  .overflow = model.overflow};
  std::vector<std::size_t> order(model.terms.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](std::size_t t) { return model.terms[t]->lattice.sources.per_point; });
  std::vector<int> corners;
  for (const std::size_t t : order) {
    const Term<T>& term = *model.terms[t];
    job.terms[corners.size()] = {
        .corners = term.lattice.sources.view(),
        .ranks = fusion.ranks[t].data(),
        .before = term.before(),
        .after = term.after(),
        .messages = job.slices ? sweep.messages[t].view() : FieldView<const T>{},
        .sums = job.splats ? sweep.sums[t].view() : FieldView<T>{}};
    corners.push_back(term.lattice.sources.per_point);
  }
  for (Field<T>& sums : sweep.sums) {
    gpu.zero(sums.view().data, sums.size() * sizeof(T));
  }
  const Grid grid{job.terms[0].corners.tiling.tiles(), kTile, shared_bytes(model)};
  with_size(corners, [&]<class Size>(const Size& size) {
    launch(gpu, "crf.sweep", sweep_kernel<Size, T>, grid, size, job);
  });
}

#define ZONO_INSTANTIATE(T)                                                        \
  template std::optional<Fusion> plan_fusion(const CudaBackend&, const Model<T>&); \
  template void sweep_fused(const CudaBackend&, const Model<T>&, const Fusion&, const Sweep<T>&)
ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::image::crf
