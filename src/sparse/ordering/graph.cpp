// From a matrix on any device to its graph on the host, and back to an ordering.

#include "sparse/ordering/graph.hpp"

#include <algorithm>
#include <utility>

#include "core/algorithms.hpp"
#include "core/cuda_backend.hpp"
#include "sparse/ordering/dissect.hpp"

namespace zono::sparse {
namespace {

/// What a graph, its coarser images and its parts take together.
constexpr double kBytesPerEntry = 48;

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

template <class AnyBackend>
Ordering dissect_graph(const AnyBackend& backend, const Structure& structure) {
  require_room(kBytesPerEntry * static_cast<double>(structure.entries() + structure.size()));
  const Context host{.interrupt = backend.context().interrupt};
  const CpuBackend cpu(host);
  Pattern pattern{to_host(backend, structure.starts.data(), structure.size() + 1),
                  to_host(backend, structure.columns.data(), structure.entries())};
  const auto numbered = breadth_first(cpu, pattern);
  Graph graph = graph_of(cpu, std::exchange(pattern, {}), numbered.data());
  auto [tree, order] = dissect(cpu, std::move(graph), kLeafRows);
  std::vector<std::uint32_t> rows(order.size());
  std::ranges::transform(order, rows.begin(), [&](Vertex v) { return numbered.data()[v]; });
  return {std::move(tree), to_device(backend, rows)};
}

template Ordering dissect_graph(const CpuBackend&, const Structure&);
#ifdef ZONO_WITH_CUDA
template Ordering dissect_graph(const CudaBackend&, const Structure&);
#endif

}  // namespace zono::sparse
