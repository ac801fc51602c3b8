// From a matrix's pattern to its graph, and back to an order of its rows.

#include "sparse/ordering/graph.hpp"

#include <algorithm>
#include <utility>

#include "core/parallel/algorithms.hpp"
#include "sparse/ordering/dissect.hpp"

namespace zono::sparse {
namespace {

/// A structure's copy on the host.
struct Pattern {
  Array<std::uint32_t, 1> starts;
  Array<std::int32_t, 1> columns;

  index_t size() const { return starts.size() - 1; }

  std::span<const std::int32_t> columns_of(std::uint32_t row) const {
    return {columns.data() + starts.data()[row], columns.data() + starts.data()[row + 1]};
  }

  /// Rows lie anywhere in memory, so those that come after `rows[i]` are asked for early. GCC drops
  /// a call that only prefetches unless it is inlined first.
  ZONO_INLINE void prefetch(const std::uint32_t* rows, index_t i, index_t end) const {
    constexpr index_t kAhead = 16;
    if (i + 2 * kAhead < end) {
      __builtin_prefetch(starts.data() + rows[i + 2 * kAhead]);
      __builtin_prefetch(columns.data() + starts.data()[rows[i + kAhead]]);
      __builtin_prefetch(columns.data() + starts.data()[rows[i + kAhead] + 1]);
    }
  }
};

/// An order in which neighbours lie close in memory. It has one spare place at its end.
Array<std::uint32_t, 1> breadth_first(const CpuBackend& cpu, const Pattern& pattern) {
  auto order = cpu.allocate<std::uint32_t>(pattern.size() + 1);
  std::uint32_t* const rows = order.data();
  std::vector<std::uint8_t> is_unreached(pattern.size(), 1);
  index_t reached = 0;
  const auto reach = [&](std::uint32_t row) {
    rows[reached] = row;
    reached += std::exchange(is_unreached[row], 0);
  };
  for (index_t i = 0, next_seed = 0; i < pattern.size(); ++i) {
    poll_at(cpu, i);
    while (i == reached) {
      reach(next_seed++);
    }
    pattern.prefetch(rows, i, reached);
    std::ranges::for_each(pattern.columns_of(rows[i]), reach);
  }
  return order;
}

/// Vertex v stands for `rows[v]`.
Graph graph_of(const CpuBackend& cpu, const Pattern& pattern, const std::uint32_t* rows) {
  constexpr index_t kRowsPerTask = 4096;
  auto vertices = cpu.allocate<Vertex>(pattern.size());
  Graph graph{cpu.allocate<std::uint32_t>(pattern.size() + 1), {}};
  std::uint32_t* const starts = graph.starts.data();
  cpu.parallel_for(pattern.size(), kRowsPerTask, [&](index_t begin, index_t end) {
    for (index_t v = begin; v < end; ++v) {
      pattern.prefetch(rows, v, end);
      const auto columns = pattern.columns_of(rows[v]);
      vertices.data()[rows[v]] = static_cast<Vertex>(v);
      starts[v] = columns.size() - std::ranges::count(columns, static_cast<std::int32_t>(rows[v]));
    }
  });
  starts[pattern.size()] = 0;
  exclusive_scan(cpu, graph.starts);
  graph.ends = cpu.allocate<Vertex>(starts[pattern.size()]);
  cpu.parallel_for(pattern.size(), kRowsPerTask, [&](index_t begin, index_t end) {
    Vertex* next = graph.ends.data() + starts[begin];
    for (index_t v = begin; v < end; ++v) {
      pattern.prefetch(rows, v, end);
      for (const std::int32_t column : pattern.columns_of(rows[v])) {
        if (std::cmp_not_equal(column, rows[v])) {
          *next++ = vertices.data()[column];
        }
      }
    }
  });
  return graph;
}

}  // namespace

std::pair<Tree, std::vector<std::uint32_t>> dissect_pattern(const CpuBackend& cpu,
                                                            Array<std::uint32_t, 1> starts,
                                                            Array<std::int32_t, 1> columns) {
  Pattern pattern{std::move(starts), std::move(columns)};
  const auto numbered = breadth_first(cpu, pattern);
  Graph graph = graph_of(cpu, std::exchange(pattern, {}), numbered.data());
  auto [tree, order] = dissect(cpu, std::move(graph), kLeafRows);
  std::vector<std::uint32_t> rows(order.size());
  std::ranges::transform(order, rows.begin(), [&](Vertex v) { return numbered.data()[v]; });
  return {std::move(tree), std::move(rows)};
}

}  // namespace zono::sparse
