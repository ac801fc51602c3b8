// Dissection of a graph on the host. The graph is coarsened in steps, and the dissection of each
// image guides all but the smallest cuts of the next finer one, which then need only be refined.
// All sets of one depth are cut at the same time, and the result does not depend on the number of
// threads.

#include "sparse/ordering/dissect.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <numeric>
#include <utility>

#include "core/parallel/algorithms.hpp"
#include "sparse/ordering/cut.hpp"
#include "sparse/ordering/minimum_degree.hpp"

namespace zono::sparse {
namespace {

/// A smaller graph gains nothing from a guide.
constexpr Vertex kLeastGuidedSize = 8 * kCoarsestSize;

constexpr std::size_t kFewPieces = 8;

constexpr std::int32_t kUnguided = -1;

/// The dissection of a coarser image, as the vertices of the graph see it.
class Guide {
 public:
  Guide() = default;

  /// `groups` has the image's vertex for each of the graph's.
  Guide(Dissection dissection, PooledVector<Vertex> groups)
      : nodes_(std::move(dissection.tree.nodes)), positions_(std::move(groups)) {
    PooledVector<std::int32_t> of_groups(dissection.order.size());
    for (std::int32_t position = 0; position < std::ssize(of_groups); ++position) {
      of_groups[dissection.order[position]] = position;
    }
    for (std::int32_t& position : positions_) {
      position = of_groups[position];
    }
    for (std::int32_t next = 1; const Node& node : nodes_) {
      first_children_.push_back(next);
      next += node.parts();
    }
  }

  std::int32_t root() const { return nodes_.empty() ? kUnguided : if_cut(0); }
  std::int32_t child(std::int32_t node, Side side) const {
    return if_cut(first_children_[node] + side);
  }

  /// Vertices that refining has moved in from other sets are undecided.
  PooledVector<Side> sides(std::int32_t index, const PooledVector<Vertex>& vertices) const {
    const Node node = nodes_[index];
    PooledVector<Side> sides(vertices.size());
    std::ranges::transform(vertices, sides.begin(), [&](Vertex v) {
      const std::int32_t position = positions_[v];
      const int passed = int{position >= node.middle} + int{position >= node.first_pivot};
      return position < node.begin || position >= node.end ? kUndecided : static_cast<Side>(passed);
    });
    return sides;
  }

 private:
  std::int32_t if_cut(std::int32_t node) const {
    return nodes_[node].parts() == 2 ? node : kUnguided;
  }

  std::vector<Node> nodes_;
  PooledVector<std::int32_t> first_children_;
  PooledVector<std::int32_t> positions_;
};

/// A set of vertices that will take the positions from `begin` on.
struct Piece {
  std::int32_t begin = 0;
  PooledVector<Vertex> vertices;

  /// Left empty for a leaf, and for the whole graph.
  Graph graph;

  /// The node of the guide that stands for this set.
  std::int32_t guide = kUnguided;
};

/// The edges among `members`, which are one side. `renumbered` gives each vertex's place in its
/// own.
Graph subgraph(const CpuBackend& cpu, const Graph& graph, const PooledVector<Side>& sides,
               const PooledVector<Vertex>& members, const PooledVector<Vertex>& renumbered) {
  constexpr index_t kVerticesPerTask = 8192;
  const index_t count = std::ssize(members);
  const Side side = sides[members[0]];
  Graph part{cpu.allocate<std::uint32_t>(count + 1), {}};
  std::uint32_t* const starts = part.starts.data();
  cpu.parallel_for(count, kVerticesPerTask, [&](index_t begin, index_t end) {
    for (index_t i = begin; i < end; ++i) {
      starts[i] = graph.neighbours(members[i]).size();
    }
  });
  // Only the separator's few edges are lost, so those are counted and not all the others.
  for (auto v = std::ranges::find(sides, kSeparator); v != sides.end();
       v = std::find(v + 1, sides.end(), kSeparator)) {
    for (const Vertex u : graph.neighbours(static_cast<Vertex>(v - sides.begin()))) {
      if (sides[u] == side) {
        --starts[renumbered[u]];
      }
    }
  }
  starts[count] = 0;
  exclusive_scan(cpu, part.starts);
  part.ends = cpu.allocate<Vertex>(starts[count]);
  part.vertex_weights.resize(graph.vertex_weights.empty() ? 0 : count);
  cpu.parallel_for(count, kVerticesPerTask, [&](index_t begin, index_t end) {
    for (index_t i = begin; i < end; ++i) {
      const auto neighbours = graph.neighbours(members[i]);
      const bool keeps_all = neighbours.size() == starts[i + 1] - starts[i];
      for (Vertex* next = part.ends.data() + starts[i]; const Vertex u : neighbours) {
        if (keeps_all || sides[u] == side) {
          *next++ = renumbered[u];
        }
      }
      if (!part.vertex_weights.empty()) {
        part.vertex_weights[i] = graph.weight(members[i]);
      }
    }
  });
  return part;
}

/// A piece that has been cut, and whose parts are still to be made.
struct Split {
  Node node;
  PooledVector<Side> sides{};
  std::array<PooledVector<Vertex>, 3> members{};
  PooledVector<Vertex> renumbered{};
};

class Dissector {
 public:
  Dissector(const CpuBackend& cpu, const Graph& graph, Guide guide, const LeafRule& rule)
      : cpu_(cpu), whole_(graph), rule_(rule), guide_(std::move(guide)), order_(graph.size()) {}

  Dissection run() && {
    constexpr index_t kVerticesPerTask = 512;
    std::vector<Piece> level(1);
    level[0] = {0, PooledVector<Vertex>(whole_.size()), {}, guide_.root()};
    std::iota(level[0].vertices.begin(), level[0].vertices.end(), 0);
    Tree tree;
    while (!level.empty()) {
      const index_t first = std::ssize(tree.nodes);
      tree.nodes.resize(first + level.size());
      std::vector<Piece> parts(2 * level.size());
      const index_t grain =
          std::min<index_t>(kVerticesPerTask * std::ssize(level) / (std::ssize(order_) + 1), 16);
      std::vector<Split> splits(level.size());
      const auto make_parts = [&](index_t i) {
        tree.nodes[first + i] = splits[i].node;
        make_parts_of(std::exchange(level[i], {}), std::exchange(splits[i], {}), &parts[2 * i]);
      };
      // A few large pieces make their parts one after the other, each on all cores.
      const bool are_few = level.size() < kFewPieces;
      cpu_.parallel_for(std::ssize(level), grain, [&](index_t begin, index_t end) {
        for (index_t i = begin; i < end; ++i) {
          splits[i] = cut(level[i]);
          if (!are_few) {
            make_parts(i);
          }
        }
      });
      for (index_t i = 0; i < std::ssize(level) && are_few; ++i) {
        make_parts(i);
      }
      tree.end_level();
      std::erase_if(parts, [](const Piece& part) { return part.vertices.empty(); });
      level = std::move(parts);
    }
    return {std::move(tree), std::move(order_)};
  }

 private:
  /// Drops the piece's guide if that leads to no balanced cut.
  PooledVector<Side> choose_sides(const Graph& graph, Piece& piece) const {
    if (piece.guide != kUnguided) {
      Cut cut = Cut::completed(graph, guide_.sides(piece.guide, piece.vertices));
      cut.refine(cpu_);
      if (cut.is_balanced()) {
        return std::move(cut).take_sides();
      }
      piece.guide = kUnguided;
    }
    return separate(cpu_, graph);
  }

  const Graph& graph_of(const Piece& piece) const {
    return std::ssize(piece.vertices) == whole_.size() ? whole_ : piece.graph;
  }

  /// Puts the piece's separator into the order, or all of a leaf.
  Split cut(Piece& piece) {
    const auto size = static_cast<Vertex>(piece.vertices.size());
    Split split{Node::leaf(piece.begin, piece.begin + size)};
    if (size > rule_.size) {
      split.sides = choose_sides(graph_of(piece), piece);
    }
    const auto& sides = split.sides;
    if (sides.empty() ||
        static_cast<double>(std::ranges::count(sides, kSeparator)) > rule_.share * size) {
      std::ranges::copy(piece.vertices, order_.begin() + piece.begin);
      return split;
    }
    auto& members = split.members;
    for (const Side side : {kLeft, kRight, kSeparator}) {
      members[side].reserve(std::ranges::count(sides, side));
    }
    split.renumbered.resize(size);
    for (Vertex v = 0; v < size; ++v) {
      split.renumbered[v] = static_cast<Vertex>(members[sides[v]].size());
      members[sides[v]].push_back(v);
    }
    split.node.middle += static_cast<Vertex>(members[kLeft].size());
    split.node.first_pivot = split.node.middle + static_cast<Vertex>(members[kRight].size());
    std::ranges::transform(members[kSeparator], order_.begin() + split.node.first_pivot,
                           [&](Vertex v) { return piece.vertices[v]; });
    return split;
  }

  void make_parts_of(const Piece& piece, Split split, Piece* parts) const {
    for (const Side side : {kLeft, kRight}) {
      Piece& part = parts[side];
      PooledVector<Vertex>& members = split.members[side];
      if (std::ssize(members) > rule_.size) {
        part.graph = subgraph(cpu_, graph_of(piece), split.sides, members, split.renumbered);
        part.guide = piece.guide == kUnguided ? kUnguided : guide_.child(piece.guide, side);
      }
      for_each(cpu_, "sparse.part", std::ssize(members),
               [&](index_t i) { members[i] = piece.vertices[members[i]]; });
      part.begin = split.node.part_begin(side);
      part.vertices = std::move(members);
    }
  }

  const CpuBackend& cpu_;
  const Graph& whole_;
  LeafRule rule_;
  Guide guide_;
  PooledVector<Vertex> order_;
};

void order_leaves(const CpuBackend& cpu, const Graph& graph, Dissection& dissection) {
  std::vector<Node>& leaves = dissection.leaves;
  std::ranges::copy_if(dissection.tree.nodes, std::back_inserter(leaves),
                       [](const Node& node) { return node.parts() == 0; });
  std::ranges::sort(leaves, {}, &Node::begin);
  const PooledVector<Vertex> places = inverse_of(cpu, dissection.order);
  cpu.parallel_for(std::ssize(leaves), 1, [&](index_t i, index_t /*end*/) {
    const Node& leaf = leaves[i];
    order_by_minimum_degree(cpu, graph, places, leaf.begin,
                            std::span(dissection.order).subspan(leaf.begin, leaf.pivots()));
  });
}

}  // namespace

Dissection dissect(const CpuBackend& cpu, const Graph& graph, const LeafRule& rule) {
  std::deque<Coarsening> images;
  const auto coarsest = [&]() -> const Graph& {
    return images.empty() ? graph : images.back().graph;
  };
  while (coarsest().size() >= kLeastGuidedSize) {
    Coarsening image = coarsen(cpu, coarsest(), max_group_weight(coarsest()));
    if (!has_shrunk(coarsest(), image.graph)) {
      break;
    }
    images.push_back(std::move(image));
  }
  Guide guide;
  for (; !images.empty(); images.pop_back()) {
    // A guide need not go on where the graph's own cuts end.
    const auto size = static_cast<Vertex>(index_t{rule.size} * coarsest().size() / graph.size());
    Dissection coarse =
        Dissector(cpu, coarsest(), std::move(guide), {std::max(size, kCoarsestSize)}).run();
    guide = Guide(std::move(coarse), std::move(images.back().groups));
  }
  Dissection dissection = Dissector(cpu, graph, std::move(guide), rule).run();
  order_leaves(cpu, graph, dissection);
  return dissection;
}

}  // namespace zono::sparse
