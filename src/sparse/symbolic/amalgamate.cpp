#include "sparse/symbolic/amalgamate.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

#include "sparse/symbolic/front.hpp"
#include "sparse/symbolic/small.hpp"

namespace zono::sparse {
namespace {

constexpr std::int32_t kNone = -1;

// Costs, in about nanoseconds of one core. A GPU has much the same ratios.
constexpr double kPerSmallNode = 60;
constexpr double kPerFront = 1500;
constexpr double kPerUpdateEntry = 1.2;
constexpr double kPerStoredZero = 2.5;
constexpr double kPerProduct = 0.06;
constexpr double kPerSmallProduct = 0.25;

/// Each tile of a front asks each child whether it has a share.
constexpr double kPerTileAndChild = 60;

/// A GPU waits between the levels of small supernodes, so it wants fewer.
constexpr double kPerSmallNodeOnGpu = 400;
constexpr int kMaxSmallLevelsOnGpu = 6;

/// Where peeling has taken most vertices, it has left few small supernodes, and made many levels.
constexpr int kMaxSmallLevelsAfterPeeling = 2;

struct Supernode {
  std::int32_t pivots;
  std::int32_t border;
  std::int32_t parent;

  /// The vertices of its subtree.
  std::int32_t size;

  /// The entries of its panel that are no padding.
  double nonzeros;

  std::int32_t first_child = kNone;
  std::int32_t next_sibling = kNone;
  bool is_merged = false;  ///< Into its parent.
  bool is_small = false;

  /// How many supernodes lie below it on the longest path.
  std::int32_t height = 0;

  double update_entries() const { return border * (border + 1.0) / 2; }
};

double stored(std::int32_t pivots, std::int32_t border, bool is_small) {
  const Front front{.pivots = pivots, .border = border};
  return static_cast<double>(is_small ? small_entries(pivots, border) : front.panel_entries());
}

class Amalgamation {
 public:
  Amalgamation(const Graph& graph, const EliminationTree& tree, bool is_for_gpu, bool is_peeled)
      : is_for_gpu_(is_for_gpu),
        levels_on_gpu_(is_peeled ? kMaxSmallLevelsAfterPeeling : kMaxSmallLevelsOnGpu),
        supernodes_(graph.size()) {
    find_fundamental(graph, tree);
    for (std::int32_t node = 0; node < std::ssize(nodes_); ++node) {
      relax(node);
    }
    drop_merged();
    classify();
  }

  Partition partition() && {
    Partition result{{}, {}, {0}};
    const PooledVector<std::int32_t> numbers = number(result.level_starts);
    result.parents.resize(nodes_.size());
    for (std::int32_t i = 0; i < std::ssize(nodes_); ++i) {
      const Supernode& node = nodes_[i];
      result.parents[numbers[i]] = node.parent == kNone ? kNone : numbers[node.parent];
      result.entries += stored(node.pivots, node.border, node.is_small);
      result.depth = std::max(result.depth, node.height + 1);
    }
    std::ranges::transform(supernodes_, supernodes_.begin(),
                           [&](std::int32_t i) { return numbers[i]; });
    result.supernodes = std::move(supernodes_);
    return result;
  }

 private:
  /// Chains of only children whose columns have the same rows.
  void find_fundamental(const Graph& graph, const EliminationTree& tree) {
    nodes_.reserve(graph.size());
    for (Vertex place = 0; place < graph.size(); ++place) {
      const std::int32_t weight = graph.weight(tree.order[place]);
      const auto border = static_cast<std::int32_t>(tree.borders[place]);
      const bool continues = place > 0 && tree.parents[place - 1] == place &&
                             tree.subtree_sizes[place] == nodes_.back().size + 1 &&
                             nodes_.back().border == weight + border;
      if (!continues) {
        nodes_.push_back({});
      }
      Supernode& node = nodes_.back();
      node.pivots += weight;
      node.border = border;
      node.parent = tree.parents[place];
      node.size = tree.subtree_sizes[place];
      node.nonzeros += static_cast<double>(small_entries(weight, border));
      supernodes_[place] = static_cast<std::int32_t>(nodes_.size()) - 1;
    }
    for (std::int32_t i = 0; i < std::ssize(nodes_); ++i) {
      if (Supernode& node = nodes_[i]; node.parent != kNone) {
        node.parent = supernodes_[node.parent];
        node.next_sibling = std::exchange(nodes_[node.parent].first_child, i);
      }
    }
  }

  bool should_merge(const Supernode& child, const Supernode& parent) const {
    // A long child would no longer run beside its sibling.
    if (child.pivots > kTile && parent.size - child.size > child.size / 2) {
      return false;
    }
    const std::int32_t pivots = child.pivots + parent.pivots;
    const bool stays_small = pivots <= kMaxSmallPivots;
    const double most_stored = 1.5 * (child.nonzeros + parent.nonzeros) + 7.0 * pivots;
    if (stored(pivots, parent.border, stays_small) > most_stored) {
      return false;
    }
    const double rows = static_cast<double>(parent.pivots) + parent.border;
    const double zeros = child.pivots * (rows - child.border);
    const double products = (rows + child.border + child.pivots) / 2;
    const double per_small_node = is_for_gpu_ ? kPerSmallNodeOnGpu : kPerSmallNode;
    const bool makes_front =
        !stays_small && std::max(child.pivots, parent.pivots) <= kMaxSmallPivots;
    const double saved = child.pivots > kMaxSmallPivots ? kPerFront : per_small_node;
    return zeros * (kPerStoredZero + products * (stays_small ? kPerSmallProduct : kPerProduct)) <=
           (makes_front ? -kPerFront / 4 : saved) + kPerUpdateEntry * child.update_entries();
  }

  /// The children with the most rows in common go first.
  void relax(std::int32_t index) {
    Supernode& parent = nodes_[index];
    children_.clear();
    for (std::int32_t i = parent.first_child; i != kNone; i = nodes_[i].next_sibling) {
      children_.emplace_back(-nodes_[i].border, i);
    }
    std::ranges::sort(children_);
    for (const std::int32_t i : std::views::values(children_)) {
      Supernode& child = nodes_[i];
      child.is_merged = should_merge(child, parent);
      if (child.is_merged) {
        ++merged_;
        parent.pivots += child.pivots;
        parent.nonzeros += child.nonzeros;
      }
    }
  }

  void drop_merged() {
    PooledVector<std::int32_t> survivors(nodes_.size());
    auto next = static_cast<std::int32_t>(nodes_.size() - merged_);
    for (index_t i = std::ssize(nodes_) - 1; i >= 0; --i) {
      survivors[i] = nodes_[i].is_merged ? survivors[nodes_[i].parent] : --next;
    }
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (const Supernode& node = nodes_[i]; !node.is_merged) {
        const std::int32_t parent = node.parent == kNone ? kNone : survivors[node.parent];
        nodes_[survivors[i]] = {node.pivots, node.border, parent, node.size, node.nonzeros};
      }
    }
    nodes_.resize(nodes_.size() - merged_);
    std::ranges::transform(supernodes_, supernodes_.begin(),
                           [&](std::int32_t i) { return survivors[i]; });
  }

  /// A small supernode has only small ones below it, so whole subtrees are weighed.
  void classify() {
    // Of each subtree: if all of it is small, and at the least if its root is a front.
    PooledVector<double> small_costs(nodes_.size());
    PooledVector<double> front_costs(nodes_.size());
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      const Supernode& node = nodes_[i];
      const double updates = node.update_entries();
      const bool may_be_small =
          node.pivots <= kMaxSmallPivots && (!is_for_gpu_ || node.height < levels_on_gpu_);
      small_costs[i] += may_be_small
                            ? kPerSmallNode + updates * (1 + kPerSmallProduct * node.pivots)
                            : std::numeric_limits<double>::infinity();
      front_costs[i] += kPerFront + updates * (kPerUpdateEntry + kPerProduct * node.pivots);
      if (node.parent != kNone) {
        Supernode& parent = nodes_[node.parent];
        const double tiles = (static_cast<double>(parent.pivots) + parent.border) / kTile + 1;
        front_costs[i] += kPerTileAndChild * tiles * tiles / 2;
        small_costs[node.parent] += small_costs[i];
        front_costs[node.parent] += std::min(small_costs[i], front_costs[i]);
        parent.height = std::max(parent.height, node.height + 1);
      }
    }
    for (index_t i = std::ssize(nodes_) - 1; i >= 0; --i) {
      Supernode& node = nodes_[i];
      node.is_small = small_costs[i] <= front_costs[i] ||
                      (node.parent != kNone && nodes_[node.parent].is_small);
    }
  }

  /// Small supernodes by height; then the fronts, from the last number down, breadth first.
  PooledVector<std::int32_t> number(std::vector<index_t>& level_starts) {
    PooledVector<std::int32_t> queue;
    for (std::int32_t i = 0; i < std::ssize(nodes_); ++i) {
      Supernode& node = nodes_[i];
      if (node.is_small) {
        level_starts.resize(std::max<std::size_t>(level_starts.size(), node.height + 2));
        ++level_starts[node.height + 1];
      } else if (node.parent == kNone) {
        queue.push_back(i);
      } else {
        node.next_sibling = std::exchange(nodes_[node.parent].first_child, i);
      }
    }
    std::partial_sum(level_starts.begin(), level_starts.end(), level_starts.begin());
    PooledVector<std::int32_t> numbers(nodes_.size());
    std::vector<index_t> next = level_starts;
    for (std::int32_t i = 0; i < std::ssize(nodes_); ++i) {
      if (nodes_[i].is_small) {
        numbers[i] = static_cast<std::int32_t>(next[nodes_[i].height]++);
      }
    }
    for (std::size_t k = 0; k < queue.size(); ++k) {
      for (std::int32_t i = nodes_[queue[k]].first_child; i != kNone; i = nodes_[i].next_sibling) {
        queue.push_back(i);
      }
    }
    for (auto last = level_starts.back() + std::ssize(queue); const std::int32_t i : queue) {
      numbers[i] = static_cast<std::int32_t>(--last);
    }
    return numbers;
  }

  bool is_for_gpu_;
  int levels_on_gpu_;
  std::size_t merged_ = 0;
  PooledVector<Supernode> nodes_;
  PooledVector<std::int32_t> supernodes_;
  std::vector<std::pair<std::int32_t, std::int32_t>> children_;
};

}  // namespace

Partition amalgamate(const Graph& graph, const EliminationTree& tree, bool is_for_gpu,
                     bool is_peeled) {
  return Amalgamation(graph, tree, is_for_gpu, is_peeled).partition();
}

}  // namespace zono::sparse
