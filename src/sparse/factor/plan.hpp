#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "sparse/factor/sweep.hpp"

namespace zono::sparse {

enum Stage : std::uint8_t { kEliminate, kForward, kBackward, kStages };

struct Level {
  struct Range {
    index_t first;
    index_t count;
  };

  Range fronts;
  std::array<Range, kStages> tasks{};

  /// Summed over the fronts.
  index_t rows = 0;
  index_t border_rows = 0;
  double flops = 0;
};

/// Where the fronts lie in memory, and the tasks that work on them. It lives on the host.
struct Plan {
  /// The root's first.
  std::vector<Level> levels;
  std::vector<Task> tasks;

  index_t panel_entries = 0;
  index_t counters = 0;

  /// Levels use two buffers in turn. These are their sizes.
  std::array<index_t, 2> update_entries{};
  std::array<index_t, 2> carry_rows{};

  /// What a factorisation of the levels so far would allocate.
  double bytes() const;

  /// Adds a level, whose fronts have their nodes and the sizes of their borders.
  void place(std::span<Front> fronts);

  /// Makes the tasks of the level that was placed last, for a device that runs `workers` at a time.
  void schedule(std::span<Front> fronts, int workers);
};

}  // namespace zono::sparse
