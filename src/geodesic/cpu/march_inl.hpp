// A visit that moves the front through a tile by a few steps only. Where rays cross a tile's edge
// back and forth, settling would solve all that lies downstream again for each crossing.
//
// A point that falls marks its higher ends, in any tile, with its value, and the lowest marks are
// taken first. Marks are only hints: a tile has settled once a search finds no loose point.

#include <bit>

#include "geodesic/cpu/tile_inl.hpp"
#include "geodesic/cpu/tile_queue.hpp"

#if defined(ZONO_GEODESIC_MARCH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ZONO_GEODESIC_MARCH_INL
#undef ZONO_GEODESIC_MARCH_INL
#else
#define ZONO_GEODESIC_MARCH_INL
#endif

HWY_BEFORE_NAMESPACE();
namespace zono::geodesic::HWY_NAMESPACE {

/// What a tile has as the level of its next search before any visit.
constexpr Level kAtOnce = 0;

template <class Tile>
class Marcher {
 public:
  /// `marks` are the problem's, by slot: inverted levels, so that 0 is none. `search` is the level
  /// at which the tile is next searched, if it has no marks by then; `kIdle` once it has settled.
  Marcher(const Tile& tile, Level* marks, Level& search)
      : tile_(tile), marks_(marks), own_marks_(marks + tile.first()), search_(search) {}

  /// Returns the level of the next visit.
  Level march(Level level, Changes& changes) {
    Level next = lowest_mark();
    if (next == kIdle && search_ == kIdle && level_of(tile_.ceiling()) + 1 >= level) {
      postpone_search(level);
    }
    if (search_ == kAtOnce || (next == kIdle && level >= search_)) {
      int count = 0;
      tile_.find_loose([&](int place, double /*end*/) { taken_[count++] = place; });
      lower_taken(count, changes);
      search_ = kIdle;
      next = lowest_mark();
    }
    double width = 0;
    for (int round = 0, work = 0; next != kIdle && (round < kLeastRounds || work < kLeastWork);
         ++round) {
      level = next;
      const int count = take_marked(greater(next, level_of(floor_of(next) + width)));
      lower_taken(count, changes);
      width = count == 0 ? 0 : kStepsInRound * tile_.step_at(taken_[0]);
      work += count;
      postpone_search(level);
      next = lowest_mark();
    }
    return next == kIdle ? search_ : next;
  }

 private:
  // Longer visits would solve points more often, and shorter ones find less in the cache.
  static constexpr int kLeastRounds = 10;
  static constexpr int kLeastWork = 128;
  static constexpr double kStepsInRound = 2.5;

  /// Most of what a search would find now is about to be marked anyway.
  void postpone_search(Level level) {
    constexpr double kSteps = 8;
    search_ = level_of(floor_of(level) + kSteps * tile_.step_at(0));
  }

  void lower_taken(int count, Changes& changes) {
    constexpr int kLanes = hn::MaxLanes(kTag);
    const auto may_fall = [&](Slot slot, double value) { mark(slot, value); };
    const auto fell = [&](int place, double value) {
      add_change<SmallSize<2, true>>(changes, tile_.grid(), place, level_of(value));
      // By its own level, all ends that it reads have fallen, even those that do not read it.
      mark(tile_.first() + place, value);
    };
    std::fill_n(&taken_[count], kLanes, count == 0 ? 0 : taken_[0]);
    for (int first = 0; first < count; first += kLanes) {
      tile_.lower_together(&taken_[first], lesser(count - first, kLanes), fell, may_fall);
    }
  }

  /// Of two cores that mark a point at once, either may win.
  ZONO_INLINE void mark(Slot slot, double value) const {
    const std::atomic_ref held(marks_[slot]);
    held.store(greater(held.load(std::memory_order_relaxed), ~level_of(value)),
               std::memory_order_relaxed);
  }

  Level lowest_mark() const {
    const hn::ScalableTag<Level> tag;
    auto inverted = hn::Zero(tag);
    for (int place = 0; place < kTileSize; place += static_cast<int>(hn::Lanes(tag))) {
      inverted = hn::Max(inverted, hn::LoadU(tag, own_marks_ + place));
    }
    return ~hn::GetLane(hn::MaxOfLanes(tag, inverted));
  }

  /// Returns their number.
  int take_marked(Level horizon) {
    constexpr int kWord = 64;
    const hn::CappedTag<Level, 16> tag;
    const auto beyond = hn::Set(tag, ~horizon - 1);
    int count = 0;
    for (int first = 0; first < kTileSize; first += kWord) {
      std::uint64_t chosen = 0;
      for (int lane = 0; lane < kWord; lane += static_cast<int>(hn::Lanes(tag))) {
        const auto is_chosen = hn::Gt(hn::LoadU(tag, own_marks_ + first + lane), beyond);
        chosen |= std::uint64_t{bits_of(tag, is_chosen)} << lane;
      }
      for (; chosen != 0; chosen &= chosen - 1) {
        const int place = first + std::countr_zero(chosen);
        std::atomic_ref(own_marks_[place]).store(0, std::memory_order_relaxed);
        tile_.prefetch_terms(place);
        taken_[count++] = place;
      }
    }
    return count;
  }

  Tile tile_;
  Level* marks_;
  Level* own_marks_;
  Level& search_;
  /// Places, with room to fill the last vector.
  std::array<std::int32_t, kTileSize + hn::MaxLanes(kTag)> taken_;
};

}  // namespace zono::geodesic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
