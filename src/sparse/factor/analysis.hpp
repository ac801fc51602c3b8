#pragma once

#include <cstdint>
#include <vector>

#include "sparse/factor/plan.hpp"

namespace zono::sparse {

/// All about a factor that follows from the matrix's structure. The arrays lie on the device.
struct Analysis {
  Plan plan;
  Array<Front, 1> fronts;
  Array<Task, 1> tasks;

  /// The row at each position.
  Array<std::uint32_t, 1> rows;

  /// For each row: its position, and the front of which it is a pivot.
  Array<std::int32_t, 1> positions;
  Array<std::int32_t, 1> owners;

  /// What the fronts point to.
  std::vector<Array<std::int32_t, 1>> lists;

  index_t size() const { return rows.size(); }

  /// `tickets` has a counter for each level.
  Sweep sweep(index_t depth, Stage stage, std::uint32_t* tickets) const {
    const Level& level = plan.levels[depth];
    return {.fronts = fronts.data(),
            .tiles = tasks.data() + level.tasks[stage].first,
            .tile_count = level.tasks[stage].count,
            .first_front = level.fronts.first,
            .front_count = level.fronts.count,
            .ticket = tickets + depth};
  }
};

/// Throws `MemoryError` as soon as it is clear that the factor cannot fit.
template <class AnyBackend>
Analysis analyse(const AnyBackend& backend, const Structure& structure, Ordering ordering);

}  // namespace zono::sparse
