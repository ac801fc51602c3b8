// Carries labels along links on a GPU.

#include "geodesic/cuda/visit.cuh"
#include "voronoi/solution.hpp"

namespace zono::geodesic {
namespace {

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

}  // namespace

template <class Axes>
void sweep(const CudaBackend& gpu, const Course& course, const Voting<Axes>& rule, const News& news,
           Vote* votes) {
  constexpr int d = Axes::kMost;
  const int most_sweeps = std::max(48 - 8 * course.grid.axes(), 8);
  rule.lists.count <= d
      ? relax<Voter<Axes, d>>(gpu, {course, rule, votes, most_sweeps}, news)
      : relax<Voter<Axes, voronoi::kSlots<d>>>(gpu, {course, rule, votes, most_sweeps}, news);
}

template void sweep(const CudaBackend&, const Course&, const Voting<SmallSize<2, true>>&,
                    const News&, Vote*);
template void sweep(const CudaBackend&, const Course&, const Voting<SmallSize<3, true>>&,
                    const News&, Vote*);
template void sweep(const CudaBackend&, const Course&, const Voting<AnyDimension>&, const News&,
                    Vote*);

}  // namespace zono::geodesic
