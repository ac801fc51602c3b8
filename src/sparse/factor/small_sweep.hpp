#pragma once

// The work on all small supernodes, as both back ends take it. In the last level, which stands for
// the fronts, their columns only collect what the small ones owe them.

#include <cmath>

#include "sparse/factor/sweep.hpp"

namespace zono::sparse {

struct SmallSweep {
  SmallSweep(const Symbolic& symbolic, index_t members, std::uint32_t* counters)
      : map(symbolic.map()),
        use_starts(symbolic.small.use_starts.data()),
        uses(symbolic.small.uses.data()),
        pieces(symbolic.small.pieces.data()),
        members(members),
        counters(counters) {}

  PanelMap map;
  const std::uint32_t* use_starts;
  const Use* uses;
  const Piece* pieces;
  index_t members;
  std::uint32_t* counters;
};

/// Subtracts from each column the products of its uses, and then factors the panels.
struct SmallElimination {
  SmallSweep sweep;
  PerMember<double> panels;
  PerMember<const double> signs;

  /// Scratch for the pieces.
  PerMember<double> sums;
};

struct SmallSubstitution {
  SmallSweep sweep;
  PerMember<const double> panels;
  bool is_forward;
  int columns;
  PerMember<double> x;

  /// Scratch: `columns` for each piece.
  PerMember<double> sums;
};

void run(const CpuBackend& cpu, const SmallPart& part, const SmallElimination& step);
void run(const CudaBackend& gpu, const SmallPart& part, const SmallElimination& step);

void run(const CpuBackend& cpu, const SmallPart& part, const SmallSubstitution& step);
void run(const CudaBackend& gpu, const SmallPart& part, const SmallSubstitution& step);

/// The reciprocal of L's diagonal entry. It is 0 for a pivot that has failed.
ZONO_INLINE double reciprocal_root(double pivot) { return pivot > 0 ? 1 / std::sqrt(pivot) : 0; }

/// Knuth's exact sum. Thousands of equal terms would otherwise all round the same way.
ZONO_INLINE void add_carefully(double& sum, double& lost, double term) {
  const double rounded = sum + term;
  const double taken = rounded - sum;
  lost += (sum - (rounded - taken)) + (term - taken);
  sum = rounded;
}

/// A failed pivot leaves zeros, even in place of infinities.
ZONO_INLINE double scaled(double value, double reciprocal) {
  return reciprocal == 0 ? 0 : value * reciprocal;
}

}  // namespace zono::sparse
