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

#include "sparse/ordering/cut.hpp"
#include "sparse/ordering/minimum_degree.hpp"

namespace zono::sparse {
namespace {

/// A smaller graph gains nothing from a guide.
constexpr Vertex kLeastGuidedSize = 8 * kCoarsestSize;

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
  const Side side = sides[members[0]];
  index_t most_edges = 0;
  for (const Vertex v : members) {
    most_edges += std::ssize(graph.neighbours(v));
  }
  Graph part{cpu.allocate<std::uint32_t>(std::ssize(members) + 1),
             cpu.allocate<Vertex>(most_edges)};
  std::uint32_t edges = part.starts.data()[0] = 0;
  for (index_t i = 0; i < std::ssize(members); ++i) {
    poll_at(cpu, i);
    for (const Vertex u : graph.neighbours(members[i])) {
      part.ends.data()[edges] = renumbered[u];
      edges += sides[u] == side ? 1 : 0;
    }
    part.starts.data()[i + 1] = edges;
  }
  if (!graph.vertex_weights.empty()) {
    part.vertex_weights.resize(members.size());
    std::ranges::transform(members, part.vertex_weights.begin(),
                           [&](Vertex v) { return graph.weight(v); });
  }
  return part;
}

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
      cpu_.parallel_for(std::ssize(level), grain, [&](index_t begin, index_t end) {
        for (index_t i = begin; i < end; ++i) {
          tree.nodes[first + i] = cut(std::exchange(level[i], {}), &parts[2 * i]);
        }
      });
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

  /// Puts the piece's separator into the order, and what is left into `parts`.
  Node cut(Piece piece, Piece* parts) {
    const auto size = static_cast<Vertex>(piece.vertices.size());
    const Graph& graph = size == whole_.size() ? whole_ : piece.graph;
    const PooledVector<Side> sides =
        size > rule_.size ? choose_sides(graph, piece) : PooledVector<Side>();
    if (sides.empty() ||
        static_cast<double>(std::ranges::count(sides, kSeparator)) > rule_.share * size) {
      std::ranges::copy(piece.vertices, order_.begin() + piece.begin);
      return Node::leaf(piece.begin, piece.begin + size);
    }
    std::array<PooledVector<Vertex>, 3> members;
    for (const Side side : {kLeft, kRight, kSeparator}) {
      members[side].reserve(std::ranges::count(sides, side));
    }
    PooledVector<Vertex> renumbered(size);
    for (Vertex v = 0; v < size; ++v) {
      renumbered[v] = static_cast<Vertex>(members[sides[v]].size());
      members[sides[v]].push_back(v);
    }
    const std::int32_t middle = piece.begin + static_cast<Vertex>(members[kLeft].size());
    const Node node{piece.begin, middle, middle + static_cast<Vertex>(members[kRight].size()),
                    piece.begin + size};
    const auto in_whole = [&](Vertex v) { return piece.vertices[v]; };
    std::ranges::transform(members[kSeparator], order_.begin() + node.first_pivot, in_whole);
    cpu_.parallel_for(2, 1, [&](index_t task, index_t /*end*/) {
      const auto side = static_cast<Side>(task);
      Piece& part = parts[side];
      part.begin = node.part_begin(side);
      part.guide = piece.guide == kUnguided ? kUnguided : guide_.child(piece.guide, side);
      if (std::ssize(members[side]) > rule_.size) {
        part.graph = subgraph(cpu_, graph, sides, members[side], renumbered);
      }
      part.vertices = std::move(members[side]);
      std::ranges::transform(part.vertices, part.vertices.begin(), in_whole);
    });
    return node;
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
