#pragma once

// The order in which a graph is evaluated, for the printer and the interpreter alike.

#include <array>
#include <optional>
#include <vector>

#include "optimize/model/graph.hpp"

namespace zono::optimize {

/// Where a node lies in memory.
struct Place {
  Source source = Source::kBuffer;
  index_t offset = 0;
  index_t size = 0;
};

/// One pass over `size` entries.
struct Loop {
  /// They must fit a GPU's registers.
  static constexpr std::size_t kMostSums = 128;

  struct Store {
    int node;

    /// In the buffer; none for the plan's array result.
    std::optional<index_t> offset;
  };

  index_t size;

  /// The arrays that it computes, each after its operands.
  std::vector<int> body{};

  std::vector<Store> stores{};
  std::vector<int> sums{};
};

/// What it stores and sums is read only by later phases.
struct Phase {
  std::vector<int> scalars;
  std::vector<Loop> loops;
  std::vector<int> scans;
};

struct Plan {
  /// The results are single numbers. `array`, if given, is written out with this length.
  Plan(const Graph& graph, const std::vector<Value>& results, std::optional<Value> array = {},
       index_t length = 0);

  std::vector<Node> nodes;
  std::vector<Phase> phases;
  std::vector<int> results;
  index_t array_length;

  /// For each node that is in memory.
  std::vector<Place> places;

  /// How many numbers it needs of each source.
  std::array<index_t, kSources> extents{};

  /// Whether any array is made of entries at other places.
  bool gathers = false;

  index_t extent(Source source) const { return extents[static_cast<int>(source)]; }
};

}  // namespace zono::optimize
