#pragma once

// A plan as instructions for the interpreter. Each works on a tile of several vectors, so that
// decoding it costs little.

#include <array>
#include <vector>

#include "optimize/model/functions.hpp"
#include "optimize/model/plan.hpp"

namespace zono::optimize {

/// Vectors in a tile.
constexpr int kTile = 16;

/// Counted in vectors. A single number has one vector, and the step 0.
struct Register {
  int offset = 0;
  int step = 0;
};

struct Instruction {
  const Node* node;
  Register out;
  std::array<Register, kMostArguments> in{};

  /// Of the node if it lies in memory; else of the operands from which it gathers.
  std::array<Place, 2> places{};
};

struct Code {
  struct Pass {
    const Loop* loop;

    /// The sums come last, and add to their registers.
    std::vector<Instruction> instructions{};

    /// One for each of the loop's stores.
    std::vector<Register> stored{};
  };

  struct Step {
    std::vector<Instruction> scalars;
    std::vector<Pass> passes;
  };

  /// It borrows the plan.
  explicit Code(const Plan& plan);

  const Plan& plan;

  /// One for each phase.
  std::vector<Step> steps;

  /// Of each single number. They come first.
  std::vector<Register> registers;

  int scalar_vectors = 0;
  int vectors = 0;
};

/// What instructions work on.
template <Real T>
struct Machine {
  T* registers;
  std::array<const T*, kSources> sources;

  /// With one row, vectors run along its arrays. Else each lane has a row, and the rows' entries
  /// are interleaved in all sources but the constant and the shared one.
  int rows;

  /// The lanes from here on hold no row.
  int live;

  /// Whether subnormal numbers may become 0, since some processors are slow with them.
  bool flushes;

  int rows_of(Source source) const { return source <= Source::kShared ? 1 : rows; }
};

template <Real T>
int vector_lanes();

/// For `count` entries from `first` on, which must fit a tile.
template <Real T>
void execute(const Machine<T>& machine, const std::vector<Instruction>& instructions, index_t first,
             int count);

}  // namespace zono::optimize
