#pragma once

// Small supernodes on the host. Their panels are too narrow for vectors, so loops are unrolled for
// the usual numbers of pivots instead.

#include <algorithm>
#include <type_traits>

#include "sparse/factor/small_sweep.hpp"

namespace zono::sparse {

/// Uses point anywhere in memory, so their supernodes are asked for early, and then their rows.
constexpr std::uint32_t kAhead = 8;

/// In entries of the factor.
constexpr index_t kStreamAhead = 512;
constexpr index_t kLine = 8;

/// Calls `body(pivots)`, with a constant if that is one of the usual numbers.
template <class Body>
ZONO_INLINE void with_pivots(int pivots, const Body& body) {
  switch (pivots) {
    case 1:
      return body(std::integral_constant<int, 1>());
    case 2:
      return body(std::integral_constant<int, 2>());
    case 3:
      return body(std::integral_constant<int, 3>());
    case 4:
      return body(std::integral_constant<int, 4>());
    case 6:
      return body(std::integral_constant<int, 6>());
    default:
      return body(pivots);
  }
}

/// Calls `body(i)` for the pivots before `end`. Unrolled by hand, since a compiler would first pair
/// up a loop's loads, which then wait for the single stores just before them.
template <class Count, class Body>
ZONO_INLINE void each_pivot(Count /*pivots*/, int end, const Body& body) {
  if constexpr (std::is_same_v<Count, int>) {
    for (int i = 0; i < end; ++i) {
      body(i);
    }
  } else {
    each<Count::value>([&](int i) { i < end ? body(i) : void(); });
  }
}

/// Asks for the rows of a use that comes a little later. Returns its supernode, with the border
/// from that row on.
ZONO_INLINE SmallPanel prefetch_uses(const SmallSweep& sweep, const double* panels,
                                     std::uint32_t index, std::uint32_t end, int rows = 1) {
  prefetch(sweep.map.nodes + sweep.uses[std::min(index + 2 * kAhead, end - 1)].node);
  const Use use = sweep.uses[std::min(index + kAhead, end - 1)];
  const SmallPanel panel = sweep.map.small(use.node);
  const double* first = panels + panel.border_row(static_cast<int>(use.row));
  for (index_t i = 0; i < index_t{rows} * panel.pivots; i += kLine) {
    prefetch(first + i);
  }
  return {panel.start, panel.first_pivot, panel.pivots, panel.border, panel.border_rows + use.row};
}

/// A sweep goes through the panels in steps that are too uneven for the processor to foresee.
ZONO_INLINE void prefetch_panel(const double* panels, const SmallPanel& panel, index_t shift) {
  for (index_t i = panel.start; i < panel.border_row(panel.border); i += kLine) {
    prefetch(panels + std::max<index_t>(i + shift, 0));
  }
}

/// The supernodes of one task and their positions. In the fronts' level it has only positions.
struct Stretch {
  index_t first_node;
  index_t end_node;
  index_t begin;
  index_t end;
};

/// Calls `body(member, stretch)` on all cores for the tasks of a level.
template <class Body>
void each_task(const CpuBackend& cpu, const SmallPart& part, const SmallLevel& level,
               index_t members, const Body& body) {
  constexpr index_t kUsesPerTask = 1 << 14;
  const bool has_panels = &level != &part.levels.back();
  const auto starts = std::ranges::lower_bound(part.task_starts, level.nodes.first);
  const index_t count =
      has_panels
          ? std::ranges::lower_bound(part.task_starts, level.nodes.first + level.nodes.count) -
                starts
          : std::min(ceil_div(level.uses, kUsesPerTask), level.positions.count);
  const auto stretch_of = [&](index_t i) -> Stretch {
    if (has_panels) {
      const SmallNode* nodes = part.nodes.data();
      return {starts[i], starts[i + 1], nodes[starts[i]].first_pivot,
              nodes[starts[i + 1]].first_pivot};
    }
    const auto [first, all] = level.positions;
    return {0, 0, first + all * i / count, first + all * (i + 1) / count};
  };
  const index_t grain =
      kUsesPerTask / (1 + level.uses + level.border_rows + 4 * level.positions.count);
  cpu.parallel_for(members * count, grain, [&](index_t first, index_t last) {
    for (index_t task = first; task < last; ++task) {
      body(task / count, stretch_of(task % count));
    }
  });
}

}  // namespace zono::sparse
