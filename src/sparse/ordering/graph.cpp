// Dissection of any graph. All sets of one depth are cut at the same time, and the result does not
// depend on the number of threads.

#include "sparse/ordering/graph.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/cuda_backend.hpp"
#include "sparse/ordering/ordering.hpp"

namespace zono::sparse {
namespace {

/// What a graph, its coarser images and its parts take together.
constexpr double kBytesPerEntry = 48;

/// A set of rows that will take the positions from `begin` on.
struct Piece {
  std::int32_t begin = 0;
  std::vector<std::uint32_t> rows;

  /// Left empty for a leaf.
  Graph graph;
};

/// Numbers the vertices breadth first, so that neighbours lie close in memory.
Piece whole_matrix(const CpuBackend& cpu, index_t size, const std::uint32_t* starts,
                   const std::int32_t* columns) {
  Piece piece;
  piece.rows.reserve(size);
  piece.graph.starts.reserve(size + 1);
  piece.graph.ends.reserve(starts[size]);
  std::vector<Vertex> vertices(size, -1);
  const auto vertex_of = [&](std::uint32_t row) {
    if (vertices[row] < 0) {
      vertices[row] = static_cast<Vertex>(piece.rows.size());
      piece.rows.push_back(row);
    }
    return vertices[row];
  };
  constexpr index_t kLookAhead = 8;
  for (index_t v = 0, unreached = 0; v < size; ++v) {
    poll_at(cpu, v);
    while (v == std::ssize(piece.rows)) {
      vertex_of(unreached++);
    }
    if (v + 2 * kLookAhead < std::ssize(piece.rows)) {
      __builtin_prefetch(starts + piece.rows[v + 2 * kLookAhead]);
      __builtin_prefetch(columns + starts[piece.rows[v + kLookAhead]]);
    }
    const index_t row = piece.rows[v];
    for (std::uint32_t entry = starts[row]; entry < starts[row + 1]; ++entry) {
      if (columns[entry] != row) {
        piece.graph.ends.push_back(vertex_of(columns[entry]));
      }
    }
    piece.graph.starts.push_back(piece.graph.ends.size());
  }
  return piece;
}

/// The edges within one part. `renumbered` gives each vertex's number in its own part.
Graph subgraph(const CpuBackend& cpu, const Graph& graph, const std::vector<Side>& sides, Side side,
               const std::vector<Vertex>& renumbered) {
  Graph part;
  part.starts.reserve(graph.size() + 1);
  part.ends.reserve(graph.ends.size() * 2 / 3);
  for (Vertex v = 0; v < graph.size(); ++v) {
    poll_at(cpu, v);
    if (sides[v] != side) {
      continue;
    }
    for (const Vertex u : graph.neighbours(v)) {
      if (sides[u] == side) {
        part.ends.push_back(renumbered[u]);
      }
    }
    part.starts.push_back(part.ends.size());
  }
  return part;
}

/// Puts the piece's separator into `order`, and what is left into `parts`.
Node cut(const CpuBackend& cpu, const Piece& piece, Piece* parts,
         std::vector<std::uint32_t>& order) {
  const auto size = static_cast<Vertex>(piece.rows.size());
  if (size <= kLeafRows) {
    std::ranges::copy(piece.rows, order.begin() + piece.begin);
    return Node::leaf(piece.begin, piece.begin + size);
  }
  const std::vector<Side> sides = separate(cpu, piece.graph);
  std::array<std::vector<std::uint32_t>, 3> rows;
  std::vector<Vertex> renumbered(size);
  for (Vertex v = 0; v < size; ++v) {
    renumbered[v] = static_cast<Vertex>(rows[sides[v]].size());
    rows[sides[v]].push_back(piece.rows[v]);
  }
  const std::int32_t middle = piece.begin + static_cast<Vertex>(rows[kLeft].size());
  const Node node{piece.begin, middle, middle + static_cast<Vertex>(rows[kRight].size()),
                  piece.begin + size};
  std::ranges::copy(rows[kSeparator], order.begin() + node.first_pivot);
  for (const Side side : {kLeft, kRight}) {
    parts[side].begin = node.part_begin(side);
    parts[side].rows = std::move(rows[side]);
    if (parts[side].rows.size() > kLeafRows) {
      parts[side].graph = subgraph(cpu, piece.graph, sides, side, renumbered);
    }
  }
  return node;
}

Tree cut_all(const CpuBackend& cpu, Piece whole, std::vector<std::uint32_t>& order) {
  constexpr index_t kRowsPerTask = 512;
  Tree tree;
  std::vector<Piece> level;
  level.push_back(std::move(whole));
  while (!level.empty()) {
    const index_t first = std::ssize(tree.nodes);
    tree.nodes.resize(first + level.size());
    std::vector<Piece> parts(2 * level.size());
    const index_t grain =
        std::min<index_t>(kRowsPerTask * std::ssize(level) / std::ssize(order), 16);
    cpu.parallel_for(std::ssize(level), grain, [&](index_t begin, index_t end) {
      for (index_t i = begin; i < end; ++i) {
        tree.nodes[first + i] = cut(cpu, std::exchange(level[i], {}), &parts[2 * i], order);
      }
    });
    tree.end_level();
    std::erase_if(parts, [](const Piece& part) { return part.rows.empty(); });
    level = std::move(parts);
  }
  return tree;
}

}  // namespace

template <class AnyBackend>
Ordering dissect_graph(const AnyBackend& backend, const Structure& structure) {
  require_room(kBytesPerEntry * static_cast<double>(structure.entries() + structure.size()));
  const Context host{.interrupt = backend.context().interrupt};
  const CpuBackend cpu(host);
  Piece whole = whole_matrix(
      cpu, structure.size(), to_host(backend, structure.starts.data(), structure.size() + 1).data(),
      to_host(backend, structure.columns.data(), structure.entries()).data());
  std::vector<std::uint32_t> order(structure.size());
  Tree tree = cut_all(cpu, std::move(whole), order);
  return {std::move(tree), to_device(backend, order)};
}

template Ordering dissect_graph(const CpuBackend&, const Structure&);
#ifdef ZONO_WITH_CUDA
template Ordering dissect_graph(const CudaBackend&, const Structure&);
#endif

}  // namespace zono::sparse
