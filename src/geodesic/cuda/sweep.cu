// Sweeps along links on a GPU. A thread keeps the first links of its list in registers, and reads
// any others again in each sweep.

#include "geodesic/cuda/visit.cuh"

namespace zono::geodesic {
namespace {

template <class Rule>
class Follower {
 public:
  using Job = Rule;
  using Value = Rule::Value;

  static constexpr int kMessengers = 1;
  static constexpr int kLeastBlocks = 4;

  __device__ Follower(const Course& course, const Rule& rule, index_t problem, Slot slot)
      : Follower(problem * course.grid.slots() + slot, slot, course, rule) {}

  __device__ void read_around(const Value* values, const Value& /*own*/) {
    values_ = values;
    each<kKept>([&](int i) {
      outside_[i] = i < count_ && !is_inside(kept_[i].slot) ? values[kept_[i].slot] : Value{};
    });
  }

  /// The visit began with an acquire, so what it reads of other tiles is no older than that.
  __device__ bool update(Value& value, const TileValues<Value>& tile) const {
    return count_ >= 0 && rule_.update(given_, value, [&](const auto& body) {
      each<kKept>([&](int i) {
        if (const Link link = kept_[i]; link.weight > 0) {
          body(link.weight,
               is_inside(link.slot) ? Value(tile[link.slot % kTileSize]) : Value(outside_[i]));
        }
      });
      for (int i = kKept; i < count_; ++i) {
        if (const Link link = links_[i]; link.weight > 0) {
          body(link.weight,
               *(is_inside(link.slot) ? &tile[link.slot % kTileSize] : values_ + link.slot));
        }
      }
    });
  }

  __device__ unsigned warps_read() const {
    unsigned warps = count_ > kKept ? ~0U : 0;
    each<kKept>([&](int i) {
      warps |= is_inside(kept_[i].slot) ? 1U << kept_[i].slot % kTileSize / kWarpSize : 0;
    });
    return warps;
  }

  __device__ Level level(const Value& /*value*/) const { return level_; }
  __device__ Level ceiling(const Value& /*value*/) const { return kIdle; }

 private:
  static constexpr int kKept = 3;

  __device__ Follower(index_t row, Slot slot, const Course& course, const Rule& rule)
      : rule_(rule),
        given_(rule.given_at(row)),
        slot_(slot),
        level_(level_of(course.sign * course.distances[row])),
        links_(rule.lists.links + rule.lists.begin(row)),
        count_(course.distances[row] == kUnreached
                   ? -1
                   : static_cast<int>(rule.lists.end(row) - rule.lists.begin(row))) {
    each<kKept>([&](int i) { kept_[i] = i < count_ ? links_[i] : Link{0, slot}; });
  }

  __device__ bool is_inside(Slot other) const { return (other ^ slot_) < kTileSize; }

  const Rule& rule_;
  decltype(std::declval<Rule>().given_at(0)) given_;
  Slot slot_;
  Level level_;
  const Link* links_;

  /// -1 if the point is not reached.
  int count_;

  std::array<Link, kKept> kept_;
  std::array<Value, kKept> outside_;
  const Value* values_;
};

}  // namespace

template <class Rule>
void sweep(const CudaBackend& gpu, const Course& course, const Rule& rule, const News& news,
           typename Rule::Value* values) {
  const int most_sweeps = std::max(47 - 8 * course.grid.axes(), 7);
  relax<Follower<Rule>>(gpu, {course, rule, values, most_sweeps}, news);
}

template void sweep(const CudaBackend&, const Course&, const Voting&, const News&, Vote*);
template void sweep(const CudaBackend&, const Course&, const Transport&, const News&, Split*);

}  // namespace zono::geodesic
