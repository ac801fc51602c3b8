// Dissection of a graph on the host. The graph is coarsened in steps, and the dissection of each
// image guides all but the smallest cuts of the next finer one, which then need only be refined.
// All sets of one depth are cut at the same time, and the result does not depend on the number of
// threads.

#include "sparse/ordering/dissect.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "sparse/ordering/cut.hpp"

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
  Guide(Dissection dissection, std::vector<Vertex> groups)
      : nodes_(std::move(dissection.tree.nodes)), positions_(std::move(groups)) {
    std::vector<std::int32_t> of_groups(dissection.order.size());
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
  std::vector<Side> sides(std::int32_t index, const std::vector<Vertex>& vertices) const {
    const Node node = nodes_[index];
    std::vector<Side> sides(vertices.size());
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
  std::vector<std::int32_t> first_children_;
  std::vector<std::int32_t> positions_;
};

/// A set of vertices that will take the positions from `begin` on.
struct Piece {
  std::int32_t begin = 0;
  std::vector<Vertex> vertices;

  /// Left empty for a leaf.
  Graph graph;

  /// The node of the guide that stands for this set.
  std::int32_t guide = kUnguided;
};

/// The edges among `members`, which are one side. `renumbered` gives each vertex's place in its
/// own.
Graph subgraph(const CpuBackend& cpu, const Graph& graph, const std::vector<Side>& sides,
               const std::vector<Vertex>& members, const std::vector<Vertex>& renumbered) {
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
  Dissector(const CpuBackend& cpu, Guide guide, Vertex leaf_size)
      : cpu_(cpu), leaf_size_(leaf_size), guide_(std::move(guide)) {}

  Dissection run(Graph graph) && {
    constexpr index_t kVerticesPerTask = 512;
    order_.resize(graph.size());
    std::vector<Piece> level(1);
    level[0] = {0, std::vector<Vertex>(graph.size()), std::move(graph), guide_.root()};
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
  std::vector<Side> choose_sides(Piece& piece) const {
    if (piece.guide != kUnguided) {
      Cut cut = Cut::completed(piece.graph, guide_.sides(piece.guide, piece.vertices));
      cut.refine(cpu_);
      if (cut.is_balanced()) {
        return std::move(cut).take_sides();
      }
      piece.guide = kUnguided;
    }
    return separate(cpu_, piece.graph);
  }

  /// Puts the piece's separator into the order, and what is left into `parts`.
  Node cut(Piece piece, Piece* parts) {
    const auto size = static_cast<Vertex>(piece.vertices.size());
    if (size <= leaf_size_) {
      std::ranges::copy(piece.vertices, order_.begin() + piece.begin);
      return Node::leaf(piece.begin, piece.begin + size);
    }
    const std::vector<Side> sides = choose_sides(piece);
    std::array<std::vector<Vertex>, 3> members;
    for (const Side side : {kLeft, kRight, kSeparator}) {
      members[side].reserve(std::ranges::count(sides, side));
    }
    std::vector<Vertex> renumbered(size);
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
      if (std::ssize(members[side]) > leaf_size_) {
        part.graph = subgraph(cpu_, piece.graph, sides, members[side], renumbered);
      }
      part.vertices = std::move(members[side]);
      std::ranges::transform(part.vertices, part.vertices.begin(), in_whole);
    });
    return node;
  }

  const CpuBackend& cpu_;
  Vertex leaf_size_;
  Guide guide_;
  std::vector<Vertex> order_;
};

}  // namespace

Dissection dissect(const CpuBackend& cpu, Graph graph, Vertex leaf_size) {
  struct Finer {
    Graph graph;
    std::vector<Vertex> groups;
  };
  std::vector<Finer> finer;
  while (graph.size() >= kLeastGuidedSize) {
    Coarsening image = coarsen(cpu, graph, max_group_weight(graph));
    if (!has_shrunk(graph, image.graph)) {
      break;
    }
    finer.push_back({std::exchange(graph, std::move(image.graph)), std::move(image.groups)});
  }
  Guide guide;
  for (; !finer.empty(); finer.pop_back()) {
    Dissection coarse = Dissector(cpu, std::move(guide), kCoarsestSize).run(std::move(graph));
    guide = Guide(std::move(coarse), std::move(finer.back().groups));
    graph = std::move(finer.back().graph);
  }
  return Dissector(cpu, std::move(guide), leaf_size).run(std::move(graph));
}

}  // namespace zono::sparse
