#pragma once

// The work on one level of the tree, as both back ends take it.
//
// A small front is one task. A large one is split into tasks that wait for one another on counters.
// Tasks are started in order and wait only for earlier ones, so they cannot block each other.

#include <cstdint>

#include "core/cuda/backend.hpp"
#include "core/math/integers.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "sparse/factor/front.hpp"

namespace zono::sparse {

/// A tile of a split front. In a solve it stands for the whole row or column, and `column` is 0.
struct Task {
  std::int32_t front;
  std::uint16_t row;
  std::uint16_t column;
};

/// The tasks of the split fronts, and then one for each front, which is idle if that is split.
struct Sweep {
  const Front* fronts;
  const Task* tiles;
  index_t tile_count;
  index_t first_front;
  index_t front_count;

  /// Starts at zero. A GPU's blocks draw their tiles from it.
  std::uint32_t* ticket;

  ZONO_INLINE index_t tasks() const { return tile_count + front_count; }
};

/// Assembles and eliminates the fronts. A counter tells how many tiles of its row are final.
/// A pivot that is not positive leaves a column of zeros.
struct Elimination {
  Sweep sweep;
  std::uint32_t* counters;

  /// They hold the matrix's own entries, and zeros.
  double* panels;
  const double* child_updates;
  double* updates;
};

/// A solve's task takes so many columns.
constexpr int kGroupColumns = 8;

/// Solves with the panels, or with their transposes. A front has one counter for each group of
/// columns, which tells how many tiles of its pivots are solved.
struct Substitution {
  Sweep sweep;
  std::uint32_t* counters;
  const double* panels;
  bool is_forward;

  /// These have `columns` numbers in each row. `x` is by position, and is solved in place. On the
  /// way forward, each front carries the remainder on its border to its parent.
  int columns;
  double* x;
  const double* child_carries;
  double* carries;

  ZONO_INLINE int groups() const { return ceil_div(columns, kGroupColumns); }
};

/// Runs the tasks from `begin` to `end`, after all earlier ones.
void run(const CpuBackend& cpu, const Elimination& step, index_t begin, index_t end);
void run(const CudaBackend& gpu, const Elimination& step, index_t begin, index_t end);

void run(const CpuBackend& cpu, const Substitution& step);
void run(const CudaBackend& gpu, const Substitution& step);

}  // namespace zono::sparse
