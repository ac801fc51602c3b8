// Sweeps along links on a GPU.

#include "geodesic/cuda/visit.cuh"
#include "voronoi/solution.hpp"

namespace zono::geodesic {
namespace {

__device__ bool is_in_one_tile(Slot a, Slot b) { return (a ^ b) < kTileSize; }

/// A thread keeps the first links of its list in registers, and reads any others in each sweep.
template <int kKept>
class Carrier {
 public:
  using Job = Transport;
  using Value = Split;

  static constexpr int kLeastBlocks = kKept <= 8 ? 3 : 2;

  __device__ static Split elsewhere() { return {}; }

  __device__ Carrier(const Course& course, const Transport& rule, const Seat& seat)
      : rule_(rule),
        given_(rule.given_at(seat.row)),
        slot_(seat.slot),
        level_(level_of(course.sign * course.distances[seat.row])),
        links_(rule.lists.links + rule.lists.begin(seat.row)),
        count_(course.distances[seat.row] == kUnreached
                   ? 0
                   : static_cast<int>(rule.lists.end(seat.row) - rule.lists.begin(seat.row))) {
    each<kKept>([&](int i) { kept_[i] = i < count_ ? links_[i] : Link{0, slot_}; });
  }

  /// Other tiles stay as they are during the visit, so their share joins what is given.
  __device__ void read_around(const Split* values, const TileValues<Split>& /*tile*/) {
    std::array<Split, kKept> outside;
    each<kKept>(
        [&](int i) { outside[i] = is_outside(kept_[i]) ? values[kept_[i].slot] : Split{}; });
    each<kKept>([&](int i) {
      if (is_outside(kept_[i])) {
        take_in(kept_[i], outside[i]);
      }
      const bool is_inside = kept_[i].weight > 0 && !is_outside(kept_[i]);
      kept_[i].slot = is_inside ? kept_[i].slot % kTileSize : kTileSize;
    });
    const int count = std::exchange(count_, 0);
#pragma unroll 1
    for (int i = kKept; i < count; ++i) {
      if (const Link link = links_[i]; is_outside(link)) {
        take_in(link, values[link.slot]);
      } else if (link.weight > 0) {
        count_ = i + 1;
      }
    }
  }

  __device__ bool update(Split& value, const TileValues<Split>& tile) const {
    return rule_.update(given_, value, [&](const auto& body) {
      each<kKept>([&](int i) { body(kept_[i].weight, tile[kept_[i].slot]); });
#pragma unroll 1
      for (int i = kKept; i < count_; ++i) {
        if (const Link link = links_[i]; link.weight > 0 && !is_outside(link)) {
          body(link.weight, tile[link.slot % kTileSize]);
        }
      }
    });
  }

  __device__ Level level(const Split& /*value*/) const { return level_; }
  __device__ Level ceiling(const Split& /*value*/) const { return ceiling_; }

 private:
  __device__ bool is_outside(const Link& link) const { return !is_in_one_tile(link.slot, slot_); }

  __device__ void take_in(const Link& link, const Split& other) {
    given_.positive += link.weight * other.positive;
    given_.negative += link.weight * other.negative;
    ceiling_ = max(ceiling_, link.level);
  }

  const Transport& rule_;
  Split given_;
  Slot slot_;
  Level level_;
  Level ceiling_ = 0;
  const Link* links_;

  /// Once it has read around, only up to the last link into the tile that is not kept.
  int count_;

  std::array<Link, kKept> kept_;
};

/// A thread keeps all its links in registers. The padding repeats one of them, so a sweep has no
/// branch until the point is ready.
template <class Axes, int kLinks>
class Voter {
 public:
  using Job = Voting<Axes>;
  using Value = Vote;

  static constexpr int kLeastBlocks = std::max(6 - Axes::kMost, 1);

  __device__ static Vote elsewhere() { return {}; }

  __device__ Voter(const Course& course, const Job& rule, const Seat& seat)
      : rule_(rule), seat_(seat), distance_(course.distances[seat.row]) {
    const Link* const own = rule.lists.links + seat.row * rule.lists.count;
    each<kLinks>([&](int i) { links_[i] = i < rule.lists.count ? own[i] : Link{0, seat.slot}; });
  }

  __device__ void read_around(const Vote* values, const TileValues<Vote>& tile) {
    is_open_ = distance_ != kUnreached && tile[threadIdx.x].label == kNoLabel;
    level_ = level_of(distance_);
    Slot any = seat_.slot;
    each<kLinks>([&](int i) { any = links_[i].weight > 0 ? links_[i].slot : any; });
    each<kLinks>([&](int i) {
      const Slot slot = links_[i].weight > 0 ? links_[i].slot : any;
      const bool is_inside = is_in_one_tile(slot, seat_.slot);
      weights_[i] = static_cast<float>(links_[i].weight);
      places_[i] = is_inside ? slot % kTileSize : kTileSize;
      outside_[i] = is_inside || !is_open_ ? Vote{} : values[slot];
    });
  }

  __device__ bool update(Vote& vote, const TileValues<Vote>& tile) {
    if (!is_open_) {
      return false;
    }
    std::array<Vote, kLinks> votes;
    bool is_ready = true;
    each<kLinks>([&](int i) {
      votes[i] = tile[places_[i]];
      votes[i].label |= outside_[i].label;
      is_ready &= votes[i].label != kNoLabel;
    });
    if (!is_ready) {
      return false;
    }
    each<kLinks>([&](int i) { votes[i].margin += outside_[i].margin; });
    // This frees the registers for the rule, which would else leave the links in memory.
    const auto weights = std::exchange(weights_, {});
    outside_ = {};
    places_ = {};
    is_open_ = false;
    return rule_.update(seat_.row, vote, [&](const auto& body) {
      each<kLinks>([&](int i) { body(weights[i], votes[i]); });
    });
  }

  __device__ Level level(const Vote& /*vote*/) const { return level_; }

  /// A point's links lie below it.
  __device__ Level ceiling(const Vote& /*vote*/) const { return is_open_ ? level_ : 0; }

 private:
  const Job& rule_;
  Seat seat_;
  double distance_;
  std::array<Link, kLinks> links_;

  // `read_around` writes these.
  std::array<float, kLinks> weights_;
  std::array<Slot, kLinks> places_;
  std::array<Vote, kLinks> outside_;
  Level level_;

  /// Whether the point still waits for its label.
  bool is_open_;
};

/// As in the solver, longer offsets lead back and forth between tiles, so visits are shorter.
void follow(const CudaBackend& gpu, const Course& course, const Transport& rule, const News& news,
            Split* values) {
  const int count = rule.lists.count;
  if (count <= 3) {
    relax<Carrier<4>>(gpu, {course, rule, values, count == 2 ? 16 : 8}, news);
  } else if (count <= 6) {
    relax<Carrier<8>>(gpu, {course, rule, values, 4}, news);
  } else {
    relax<Carrier<14>>(gpu, {course, rule, values, 4}, news);
  }
}

template <class Axes>
void follow(const CudaBackend& gpu, const Course& course, const Voting<Axes>& rule,
            const News& news, Vote* votes) {
  constexpr int d = Axes::kMost;
  const int most_sweeps = std::max(48 - 8 * course.grid.axes(), 8);
  rule.lists.count <= d
      ? relax<Voter<Axes, d>>(gpu, {course, rule, votes, most_sweeps}, news)
      : relax<Voter<Axes, voronoi::kSlots<d>>>(gpu, {course, rule, votes, most_sweeps}, news);
}

}  // namespace

template <class Rule>
void sweep(const CudaBackend& gpu, const Course& course, const Rule& rule, const News& news,
           typename Rule::Value* values) {
  follow(gpu, course, rule, news, values);
}

template void sweep(const CudaBackend&, const Course&, const Voting<SmallSize<2, true>>&,
                    const News&, Vote*);
template void sweep(const CudaBackend&, const Course&, const Voting<SmallSize<3, true>>&,
                    const News&, Vote*);
template void sweep(const CudaBackend&, const Course&, const Voting<AnyDimension>&, const News&,
                    Vote*);
template void sweep(const CudaBackend&, const Course&, const Transport&, const News&, Split*);

}  // namespace zono::geodesic
