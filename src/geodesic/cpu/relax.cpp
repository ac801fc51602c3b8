// The solver of the CPU. Cores visit tiles, the lowest first. The solution does not depend on the
// order of updates, so the kind of visit may follow how the work goes.

#include <atomic>
#include <vector>

#include "geodesic/cpu/tile_queue.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "geodesic/cpu/relax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/parallel/vectorised.hpp"
#include "geodesic/cpu/march_inl.hpp"
#include "geodesic/cpu/settle_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace zono::geodesic::HWY_NAMESPACE {
namespace {

/// Counts how often tiles are solved again.
class Waste {
 public:
  explicit Waste(index_t tiles) : has_changed_(tiles) {}

  /// Takes in a visit that has changed a tile, and tells whether marching would take less work.
  bool is_high_after(std::uint32_t tile) {
    constexpr index_t kGrace = 128;
    constexpr index_t kRepeatsOfTile = 2;
    if (std::exchange(has_changed_[tile], 1) != 0) {
      return --credit_ < -kGrace;
    }
    credit_ += credit_ < kGrace ? kRepeatsOfTile : 0;
    return false;
  }

 private:
  std::vector<std::uint8_t> has_changed_;
  std::atomic<index_t> credit_ = 0;
};

// NOLINTBEGIN(readability-non-const-parameter): it misses the writes in a template.

/// Tells whether all tiles have settled. If `may_give_up`, it ends once that is wasteful.
template <Real T, class Count>
bool settle_tiles(const CpuBackend& cpu, const Equations& equations, const Count& count,
                  bool may_give_up, TileQueue& queue, double* values) {
  // In a current, a tile is not worth settling before others move.
  constexpr int kSweepsInTurn = 4;
  const int most_sweeps = equations.has_current ? kSweepsInTurn : std::numeric_limits<int>::max();
  const Order diagonals = diagonals_of(equations.terms.grid);
  Waste waste(may_give_up ? queue.tiles() : 0);
  return queue.drain([&](const Visit& call, Changes& changes) {
    Settler settler(TileEquations<T, Count>(equations, count, values, call.tile), diagonals);
    const bool has_settled = settler.settle(cpu, most_sweeps, changes);
    if (may_give_up && changes.lowest != kIdle && waste.is_high_after(call.tile)) {
      queue.pause();
    }
    return has_settled ? kIdle : call.level;
  });
}

template <Real T, class Count>
void march_through_tiles(const CpuBackend& cpu, const Equations& equations, const Count& count,
                         TileQueue& queue, double* values) {
  const index_t slots = equations.terms.slots;
  auto marks = zeros<Level>(cpu, queue.tiles() * kTileSize);
  std::vector<Level> searches(queue.tiles(), kAtOnce);
  queue.drain([&](const Visit& call, Changes& changes) {
    Level* const of_problem = marks.data() + index_t{call.tile} * kTileSize / slots * slots;
    Marcher marcher(TileEquations<T, Count>(equations, count, values, call.tile), of_problem,
                    searches[call.tile]);
    return marcher.march(call.level, changes);
  });
}

// NOLINTEND(readability-non-const-parameter)

template <Real T>
void relax(const CpuBackend& cpu, const Equations& equations, TileQueue& queue, double* values) {
  constexpr int kMostTerms = 21;
  with_small_size<kMostTerms, 2, 3, 6>(equations.terms.count, [&]<class Count>(const Count& count) {
    // Marching pays for matrices in a plane. In volumes it makes hundreds of visits to each tile.
    constexpr bool kHasThreeTerms = Count::kMost == 3;
    const bool may_march =
        kHasThreeTerms && equations.terms.grid.axes() == 2 && !equations.has_current;
    const bool has_ended = settle_tiles<T>(cpu, equations, count, may_march, queue, values);
    if constexpr (kHasThreeTerms) {
      if (!has_ended) {
        march_through_tiles<T>(cpu, equations, count, queue, values);
      }
    }
  });
}

ZONO_INSTANTIATE_VECTORISED(relax);

}  // namespace
}  // namespace zono::geodesic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace zono::geodesic {
namespace {

ZONO_DISPATCH_VECTORISED(relax);

}  // namespace

void solve(const CpuBackend& cpu, const Equations& equations, index_t problems, const News& news,
           double* values) {
  const Terms& terms = equations.terms;
  const Course course{terms.grid,    problems,      terms.is_shared,
                      terms.readers, terms.reaches, equations.has_current};
  TileQueue queue(cpu, course, news);
  terms.rates.is_wide() ? relax<double>(cpu, equations, queue, values)
                        : relax<float>(cpu, equations, queue, values);
}

}  // namespace zono::geodesic
#endif
