// Transport along links on a GPU. A tile is visited dozens of times, and some point in it has a
// much longer list than the others. So the lists are first arranged for visits in which all threads
// do the same work, and load adjacent words.

#include <cub/block/block_scan.cuh>

#include "geodesic/cuda/visit.cuh"

namespace zono::geodesic {
namespace {

/// A link within a tile. Its place there takes the last bits of its weight, which are noise.
class LocalLink {
 public:
  /// One to nowhere.
  LocalLink() = default;

  __device__ explicit LocalLink(const Link& link)
      : bits_(((std::bit_cast<std::uint64_t>(link.weight) + kTileSize) & ~kPlaceBits) |
              link.slot % kTileSize) {}

  __device__ double weight() const { return std::bit_cast<double>(bits_ & ~kPlaceBits); }
  __device__ unsigned place() const { return bits_ & kPlaceBits; }

 private:
  static constexpr std::uint64_t kPlaceBits = 2 * kTileSize - 1;

  std::uint64_t bits_ = kTileSize;
};

struct alignas(8) Header {
  /// Of the point's other links, counted through its tile.
  std::uint32_t end;
  Level level;
};

/// Each point's first `kLocal` links within its tile. The others close up where its lists began.
template <int kLocal>
struct Arrangement {
  Transport rule;

  /// By tile, number and point.
  LocalLink* local;
  Header* headers;

  __device__ LocalLink& local_link(index_t row, int number) const {
    return local[(row - threadIdx.x) * kLocal + number * kTileSize + threadIdx.x];
  }

  __device__ Link* others_of_tile(index_t row) const {
    return rule.lists.links + rule.lists.begin(row - threadIdx.x);
  }
};

using TileScan = cub::BlockScan<std::uint32_t, kTileSize, cub::BLOCK_SCAN_WARP_SCANS>;

/// Copies all but the padding, perhaps in place. A whole block calls this.
__device__ void close_up(const Link* from, index_t count, Link* to,
                         TileScan::TempStorage& scratch) {
  for (index_t first = 0; first < count; first += kTileSize) {
    __syncthreads();
    const Link link = first + threadIdx.x < count ? from[first + threadIdx.x] : Link{};
    std::uint32_t place = 0;
    std::uint32_t total = 0;
    TileScan(scratch).ExclusiveSum(link.weight > 0 ? 1 : 0, place, total);
    if (link.weight > 0) {
      to[place] = link;
    }
    to += total;
  }
}

/// A block takes a tile, whose lists it sorts in shared memory if they fit.
template <int kLocal>
__global__ __launch_bounds__(kTileSize) void arrange_kernel(Predecessor predecessor, Course course,
                                                            Arrangement<kLocal> arranged) {
  constexpr int kMostStaged = (2 * kLocal - 4) * kTileSize;
  __shared__ alignas(Link) std::byte stage[kMostStaged * sizeof(Link)];
  __shared__ TileScan::TempStorage scratch;
  predecessor.await();
  if (course.reaches[course.tile_of_medium(blockIdx.x)].axes == 0) {
    return;  // It is never visited.
  }
  const index_t row = thread_index();
  const LinkLists& lists = arranged.rule.lists;
  const index_t first = lists.begin(row - threadIdx.x);
  const index_t count = lists.end(row | (kTileSize - 1)) - first;
  Link* const all = count <= kMostStaged ? reinterpret_cast<Link*>(stage) : lists.links + first;
  for (index_t i = threadIdx.x; i < count && count <= kMostStaged; i += kTileSize) {
    all[i] = lists.links[first + i];
  }
  __syncthreads();

  Link* const own = all + (lists.begin(row) - first);
  const index_t length = lists.end(row) - lists.begin(row);
  sort_links(own, length);
  const Slot slot = blockIdx.x % static_cast<Slot>(course.grid.tile_count()) * kTileSize;
  std::array<LocalLink, kLocal> local;
  int locals = 0;
  std::uint32_t others = 0;
  for (Link* link = own; link < own + length; ++link) {
    if (link->weight > 0 && locals < kLocal && is_in_one_tile(link->slot, slot)) {
      each<kLocal>([&](int i) { local[i] = i == locals ? LocalLink(*link) : local[i]; });
      ++locals;
      link->weight = 0;
    }
    others += link->weight > 0 ? 1 : 0;
  }
  each<kLocal>([&](int i) { arranged.local_link(row, i) = local[i]; });
  TileScan(scratch).InclusiveSum(others, others);
  arranged.headers[row] = {others, level_of(course.sign * course.distances[row])};
  close_up(all, count, lists.links + first, scratch);
}

/// A thread keeps its local links in registers. The others are read once a visit, `kEach` of them
/// by each thread at a time, whoever they belong to.
template <int kLocal, int kEach>
class Carrier {
 public:
  using Job = Arrangement<kLocal>;
  using Value = Split;

  static constexpr int kLeastBlocks = 3;

  __device__ static Split elsewhere() { return {}; }

  __device__ Carrier(const Course& /*course*/, const Job& arranged, const Seat& seat)
      : rule_(arranged.rule),
        given_(rule_.given_at(seat.row)),
        slot_(seat.slot),
        header_(arranged.headers[seat.row]),
        begin_(threadIdx.x == 0 ? 0 : arranged.headers[seat.row - 1].end),
        count_(arranged.headers[seat.row | (kTileSize - 1)].end),
        others_(arranged.others_of_tile(seat.row)) {
    each<kLocal>([&](int i) { local_[i] = arranged.local_link(seat.row, i); });
    load_others(0);
  }

  /// The others stay as they are during the visit, so their shares join what is given.
  __device__ void read_around(const Split* values, const TileValues<Split>& /*tile*/) {
    __shared__ std::array<Split, kBatch> shares;
    for (std::uint32_t first = 0;; first += kBatch) {
      std::array<Split, kEach> read;
      each<kEach>(
          [&](int i) { read[i] = batch_[i].weight > 0 ? values[batch_[i].slot] : Split{}; });
      each<kEach>([&](int i) {
        if (const Link& link = batch_[i]; link.weight > 0) {
          shares[i * kTileSize + threadIdx.x] = {link.weight * read[i].positive,
                                                 link.weight * read[i].negative};
          ceiling_ = max(ceiling_, link.level);
          lags_ |= is_in_one_tile(link.slot, slot_);
        }
      });
      wait_for_tile();
#pragma unroll 1
      for (std::uint32_t i = max(begin_, first); i < min(header_.end, first + kBatch); ++i) {
        const Split share = shares[i - first];
        given_ = {given_.positive + share.positive, given_.negative + share.negative};
      }
      if (first + kBatch >= count_) {
        return;
      }
      load_others(first + kBatch);
      wait_for_tile();
    }
  }

  __device__ bool update(Split& value, const TileValues<Split>& tile) const {
    const auto each_link = [&](const auto& body) {
      each<kLocal>([&](int i) { body(local_[i].weight(), tile[local_[i].place()]); });
    };
    return rule_.update(given_, value, each_link) || lags_;
  }

  __device__ Level level(const Split& /*value*/) const { return header_.level; }
  __device__ Level ceiling(const Split& /*value*/) const { return ceiling_; }

 private:
  static constexpr int kBatch = kEach * kTileSize;

  __device__ void load_others(std::uint32_t first) {
    each<kEach>([&](int i) {
      const std::uint32_t place = first + i * kTileSize + threadIdx.x;
      batch_[i] = place < count_ ? others_[place] : Link{};
    });
  }

  const Transport& rule_;
  Split given_;
  Slot slot_;
  Header header_;
  std::uint32_t begin_;

  /// Of the whole tile's other links.
  std::uint32_t count_;
  const Link* others_;

  std::array<LocalLink, kLocal> local_;
  std::array<Link, kEach> batch_;
  Level ceiling_ = 0;

  /// Whether one of the others lies within the tile, which then settles only in a later visit.
  bool lags_ = false;
};

template <int kLocal, int kEach>
void carry(const CudaBackend& gpu, const Course& course, const Transport& rule, const News& news,
           Split* values, int most_sweeps) {
  const index_t tiles = course.problems * course.grid.tile_count();
  auto local = gpu.allocate<LocalLink>(tiles * kTileSize * kLocal);
  auto headers = gpu.allocate<Header>(tiles * kTileSize);
  const Arrangement<kLocal> arranged{rule, local.data(), headers.data()};
  launch(gpu, "geodesic.arrange_links", arrange_kernel<kLocal>, {tiles, kTileSize}, course,
         arranged);
  relax<Carrier<kLocal, kEach>>(gpu, {course, arranged, values, most_sweeps}, news);
}

}  // namespace

/// As in the solver, longer offsets lead back and forth between tiles, so visits are shorter.
void sweep(const CudaBackend& gpu, const Course& course, const Transport& rule, const News& news,
           Split* values) {
  const int count = rule.lists.count;
  count <= 3 ? carry<4, 1>(gpu, course, rule, news, values, count == 2 ? 16 : 8)
             : carry<6, 3>(gpu, course, rule, news, values, 4);
}

}  // namespace zono::geodesic
