#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "sparse/symbolic/front.hpp"

namespace zono::sparse {

enum Stage : std::uint8_t { kEliminate, kForward, kBackward, kInvert, kStages };

/// A tile of a split front. In a solve it stands for the whole row or column, and `column` is 0.
struct Task {
  std::int32_t front;
  std::uint16_t row;
  std::uint16_t column;
};

struct Level {
  struct Range {
    index_t first;
    index_t count;
  };

  Range fronts;
  std::array<Range, kStages> tasks{};

  /// Summed over the fronts.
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

  /// What the factorisation of one matrix allocates.
  double bytes() const;

  /// Whether it is so large that no machine has the room. It then has no tasks.
  bool is_hopeless() const;

  /// Places the fronts of the next depth, and makes their tasks for a device that runs `workers`
  /// at a time.
  void add_level(std::span<Front> fronts, int workers);

 private:
  void place(std::span<Front> fronts);
  void schedule(std::span<Front> fronts, int workers);
};

}  // namespace zono::sparse
