#pragma once

// The work on one level of the tree, as both back ends take it.
//
// A front of few tiles is one task. A large one is split into tasks that wait for one another on
// counters. Tasks are started in order and wait only for earlier ones, so they cannot block each
// other. Each task is repeated for all members of a batch before the next.

#include <cstdint>

#include "core/cuda/backend.hpp"
#include "core/math/integers.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "sparse/symbolic/symbolic.hpp"

namespace zono::sparse {

/// An array that each member of a batch has.
template <class T>
struct PerMember {
  T* data;
  index_t stride;

  ZONO_INLINE T* of(index_t member) const { return data + member * stride; }
};

/// The tasks of the split fronts, and then one for each front, which is idle if that is split.
struct Sweep {
  const Front* fronts;
  const Task* tiles;
  index_t tile_count;
  index_t first_front;
  index_t front_count;
  index_t members;

  /// These start at zero. A GPU's blocks draw their tiles from the ticket.
  std::uint32_t* ticket;
  PerMember<std::uint32_t> counters;

  ZONO_INLINE index_t tasks() const { return tile_count + front_count; }

  /// After the tiles come the whole fronts, as their first tiles.
  ZONO_INLINE Task task(index_t index) const {
    return index < tile_count
               ? tiles[index]
               : Task{static_cast<std::int32_t>(first_front + index - tile_count), 0, 0};
  }
};

/// A GPU's sweep over all small supernodes has two counters, on lines of their own.
constexpr int kPhaseCounters = 64;

/// The counters for some stages of sweeps. A solve needs those of each front for `groups`.
class Sweeps {
 public:
  template <class AnyBackend>
  Sweeps(const AnyBackend& backend, const Symbolic& symbolic, index_t members, int stages = 1,
         int groups = 1)
      : symbolic_(symbolic),
        members_(members),
        per_member_(symbolic.plan.counters * groups),
        per_stage_(kPhaseCounters + levels() + members * per_member_),
        counters_(zeros<std::uint32_t>(backend, stages * per_stage_)) {}

  index_t levels() const { return std::ssize(symbolic_.plan.levels); }

  /// `turn` counts the stages that came before.
  std::uint32_t* of_small(int turn = 0) { return counters_.data() + turn * per_stage_; }

  Sweep at(index_t depth, Stage stage, int turn = 0) {
    const Level& level = symbolic_.plan.levels[depth];
    std::uint32_t* const tickets = of_small(turn) + kPhaseCounters;
    return {.fronts = symbolic_.fronts.data(),
            .tiles = symbolic_.tasks.data() + level.tasks[stage].first,
            .tile_count = level.tasks[stage].count,
            .first_front = level.fronts.first,
            .front_count = level.fronts.count,
            .members = members_,
            .ticket = tickets + depth,
            .counters = {tickets + levels(), per_member_}};
  }

 private:
  const Symbolic& symbolic_;
  index_t members_;
  index_t per_member_;
  index_t per_stage_;
  Array<std::uint32_t, 1> counters_;
};

/// Calls `run(begin, end)` for all tasks of a level. A kernel cannot be interrupted, so the host
/// waits whenever `queued_flops` has grown large.
template <class AnyBackend, class Run>
void in_parts(const AnyBackend& backend, const Sweep& sweep, double flops, double& queued_flops,
              const Run& run) {
  constexpr double kFlopsPerWait = 3e11;
  flops *= static_cast<double>(sweep.members);
  const index_t parts = 1 + static_cast<index_t>(flops / kFlopsPerWait);
  for (index_t part = 0; part < parts; ++part) {
    run(sweep.tasks() * part / parts, sweep.tasks() * (part + 1) / parts);
    queued_flops += flops / static_cast<double>(parts);
    if (queued_flops > kFlopsPerWait) {
      wait_and_poll(backend);
      queued_flops = 0;
    }
  }
}

/// Assembles and eliminates the fronts. A counter tells how many tiles of its row are final.
/// A pivot of the wrong sign leaves a column of zeros.
struct Elimination {
  Sweep sweep;

  /// They hold the matrix's own entries, less the products of the small supernodes.
  PerMember<double> panels;

  /// The S of L S L^T, by position; null if it is the identity.
  PerMember<const double> signs;

  PerMember<const double> child_updates;
  PerMember<double> updates;
};

/// A solve's task takes so many columns.
constexpr int kGroupColumns = 8;

/// Solves with the panels, or with their transposes. A front has one counter for each group of
/// columns, which tells how many tiles of its pivots are solved.
struct Substitution {
  Sweep sweep;
  PerMember<const double> panels;
  bool is_forward;

  /// These have `columns` numbers in each row. `x` is by position, and is solved in place. On the
  /// way forward, each front carries the remainder on its border to its parent.
  int columns;
  PerMember<double> x;
  PerMember<const double> child_carries;
  PerMember<double> carries;

  /// Whether it is queued right after another level of the same sweep.
  bool follows_level;

  ZONO_INLINE int groups() const { return ceil_div(columns, kGroupColumns); }
};

/// Runs the tasks from `begin` to `end`, after all earlier ones.
void run(const CpuBackend& cpu, const Elimination& step, index_t begin, index_t end);
void run(const CudaBackend& gpu, const Elimination& step, index_t begin, index_t end);

void run(const CpuBackend& cpu, const Substitution& step);
void run(const CudaBackend& gpu, const Substitution& step);

}  // namespace zono::sparse
