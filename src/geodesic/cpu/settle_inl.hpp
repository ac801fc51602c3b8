// A visit that settles a whole tile, in a core's cache. Each point waits for the root of the one
// before it, so the time is set by how often a point is solved: sweeps go along the front's
// direction, and skip the points whose ends have not fallen.

#include <numeric>

#include "geodesic/cpu/tile_inl.hpp"
#include "geodesic/cpu/tile_queue.hpp"

#if defined(ZONO_GEODESIC_SETTLE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ZONO_GEODESIC_SETTLE_INL
#undef ZONO_GEODESIC_SETTLE_INL
#else
#define ZONO_GEODESIC_SETTLE_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace zono::geodesic::HWY_NAMESPACE {

/// The places by the sum of their coordinates. Those of one diagonal do not wait for each other.
inline Order diagonals_of(const TiledGrid<>& grid) {
  std::array<int, kTileSize> sums{};
  std::array<int, kTileSize + 1> starts{};
  for (int place = 0; place < kTileSize; ++place) {
    const Point at = grid.position_in_tile(place);
    sums[place] = std::accumulate(at.begin(), at.end(), 0);
    ++starts[sums[place] + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Order order;
  for (int place = 0; place < kTileSize; ++place) {
    order[starts[sums[place]]++] = place;
  }
  return order;
}

template <class Tile>
class Settler {
 public:
  Settler(const Tile& tile, const Order& diagonals) : tile_(tile), diagonals_(diagonals) {}

  /// Tells whether the tile has settled within so many sweeps.
  bool settle(const CpuBackend& cpu, int most_sweeps, Changes& changes) {
    int sweeps = 0;
    has_fallen_ = true;
    while (sweeps < most_sweeps && std::exchange(has_fallen_, false)) {
      tile_.find_loose([&](int place, double level) { mark(place, level); });
      for (; loose_count_ > 0 && sweeps < most_sweeps; ++sweeps) {
        const bool is_reached = sweeps % 2 == 1 && loose_count_ > kTileSize / 32;
        is_reached ? sweep(by_value(), 0) : sweep(diagonals_, mirror_for_lowest());
        cpu.poll();
      }
    }
    add_changes(changes, tile_.grid(), has_changed_,
                [&](int place) { return tile_.values()[place]; });
    return sweeps < most_sweeps;
  }

 private:
  ZONO_INLINE void mark(int place, double level) {
    loose_count_ += is_loose_[place] ? 0 : 1;
    is_loose_[place] = true;
    levels_[place] = level;
  }

  /// Turns the diagonals so that they start in the corner nearest to the lowest news. Once that
  /// makes little progress, each corner has its turn.
  int mirror_for_lowest() {
    const TiledGrid<>& grid = tile_.grid();
    int lowest = 0;
    double level = kUnreached;
    for (int place = 0; place < kTileSize; ++place) {
      if (is_loose_[place] && levels_[place] < level) {
        level = levels_[lowest = place];
      }
    }
    int mirror = 0;
    int shift = 0;
    for (int axis = grid.axes() - 1; axis >= 0; shift += grid.side_bits[axis--]) {
      const int bits = (grid.side(axis) - 1) << shift;
      const bool is_far = 2 * (lowest & bits) > bits;
      mirror |= is_far != ((turn_ >> axis & 1) != 0) ? bits : 0;
    }
    ++turn_;
    return mirror;
  }

  /// Nearly: into twice as many buckets as there are places.
  const Order& by_value() {
    constexpr int kBuckets = 2 * kTileSize;
    const double* own = tile_.values();
    double low = kUnreached;
    double high = -kUnreached;
    for (int place = 0; place < kTileSize; ++place) {
      low = lower_of(own[place], low);
      high = own[place] != kUnreached && own[place] > high ? own[place] : high;
    }
    const double scale = (kBuckets - 1) / (high - low);
    Order buckets;
    std::array<std::uint16_t, kBuckets + 1> starts{};
    for (int place = 0; place < kTileSize; ++place) {
      buckets[place] = static_cast<int>(lower_of((own[place] - low) * scale, kBuckets - 1));
      ++starts[buckets[place] + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const int place : diagonals_) {
      sorted_[starts[buckets[place]]++] = place;
    }
    return sorted_;
  }

  void sweep(const Order& order, int mirror) {
    for (const int listed : order) {
      if (const int place = listed ^ mirror; is_loose_[place]) {
        is_loose_[place] = false;
        --loose_count_;
        lower(place);
      }
    }
  }

  ZONO_INLINE void lower(int place) {
    if (!tile_.lower(place)) {
      return;
    }
    has_fallen_ = has_changed_[place] = true;
    const double value = tile_.values()[place];
    tile_.for_each_higher_end(place, [&](Slot end) {
      if (end - tile_.first() < kTileSize) {
        mark(static_cast<int>(end - tile_.first()), value);
      }
    });
  }

  Tile tile_;
  const Order& diagonals_;

  std::array<bool, kTileSize> is_loose_{};
  std::array<bool, kTileSize> has_changed_{};
  int loose_count_ = 0;
  bool has_fallen_ = false;

  /// Of the news for each loose point.
  std::array<double, kTileSize> levels_;

  Order sorted_;
  int turn_ = 0;
};

}  // namespace zono::geodesic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
