// Approximate minimum degree (Amestoy, Davis and Duff 1996), with the neighbours of the set as a
// halo that is never eliminated (Pellegrini, Roman and Amestoy 2000).
//
// An eliminated variable becomes an element: the clique of its neighbours, kept as a list. A
// variable lists its elements, and then the variables that none of them covers.

#include "sparse/ordering/minimum_degree.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace zono::sparse {
namespace {

constexpr Vertex kNone = -1;

/// Numbers the vertices around the set as they turn up.
class Halo {
 public:
  Halo(index_t most, Vertex first) : slots_(std::bit_ceil<std::size_t>(2 * most)), first_(first) {}

  Vertex number_of(Vertex v) {
    for (std::size_t slot = std::size_t{2654435761} * v >> 8;; ++slot) {
      Vertex& held = slots_[slot & (slots_.size() - 1)];
      if (held == 0) {
        vertices_.push_back(v);
        held = static_cast<Vertex>(vertices_.size());
      }
      if (vertices_[held - 1] == v) {
        return first_ + held - 1;
      }
    }
  }

  const std::vector<Vertex>& vertices() const { return vertices_; }

 private:
  std::vector<Vertex> slots_;
  std::vector<Vertex> vertices_;
  Vertex first_;
};

class QuotientGraph {
 public:
  QuotientGraph(const Graph& graph, std::span<const Vertex> places, Vertex first,
                std::span<const Vertex> vertices)
      : count_(static_cast<Vertex>(vertices.size())),
        variables_(count_),
        elements_(count_),
        links_(count_),
        buckets_of_hashes_(std::bit_ceil<std::size_t>(count_), kNone) {
    copy_edges(graph, places, first, vertices);
    for (const State& state : states_) {
      remaining_ += state.weight;
    }
    buckets_.assign(remaining_ + 1, kNone);
    for (Vertex v = count_ - 1; v >= 0; --v) {
      for (const Vertex u : list_of(v)) {
        variables_[v].degree += states_[u].weight;
      }
      links_[v].last_twin = v;
      enqueue(v);
    }
  }

  /// The variables in the order of their elimination.
  std::vector<Vertex> eliminate_all(const CpuBackend& cpu) && {
    constexpr index_t kWorkPerPoll = 1 << 16;
    order_.reserve(count_);
    for (index_t work = 0; std::ssize(order_) < count_; work += 1 + std::ssize(clique_)) {
      if (work > kWorkPerPoll) {
        cpu.poll();
        work = 0;
      }
      while (buckets_[least_degree_] == kNone) {
        ++least_degree_;
      }
      eliminate(buckets_[least_degree_]);
    }
    return std::move(order_);
  }

 private:
  /// What is read of a neighbour. The weight is 0 once it is eliminated or merged.
  struct State {
    std::int32_t weight;
    std::uint32_t mark;
  };

  struct Variable {
    std::uint32_t start;
    std::int32_t elements;
    std::int32_t length;
    std::int32_t degree;
  };

  struct Element {
    /// Of its variables, and of those among them that lie outside the newest element.
    std::int32_t weight;
    std::int32_t outside;
    std::uint32_t mark;

    /// In `pool_`. It is 0 once the element is absorbed.
    std::int32_t length;
    index_t start;
  };

  struct Links {
    /// In the bucket of its degree or, while it is in the newest element, of its hash.
    Vertex next = kNone;
    Vertex previous = kNone;
    std::uint32_t hash = 0;

    /// The variables that were merged into it.
    Vertex next_twin = kNone;
    Vertex last_twin = kNone;
  };

  std::span<Vertex> list_of(Vertex v) {
    return {lists_.data() + variables_[v].start, static_cast<std::size_t>(variables_[v].length)};
  }

  bool is_halo(Vertex v) const { return v >= count_; }

  void copy_edges(const Graph& graph, std::span<const Vertex> places, Vertex first,
                  std::span<const Vertex> vertices) {
    index_t edges = 0;
    for (const Vertex v : vertices) {
      edges += std::ssize(graph.neighbours(v));
      states_.push_back({graph.weight(v), 0});
    }
    Halo halo(std::min<index_t>(edges, graph.size() - count_) + 1, count_);
    lists_.reserve(edges);
    for (Vertex v = 0; v < count_; ++v) {
      const auto neighbours = graph.neighbours(vertices[v]);
      variables_[v] = {static_cast<std::uint32_t>(lists_.size()), 0,
                       static_cast<std::int32_t>(neighbours.size()), 0};
      for (const Vertex u : neighbours) {
        const Vertex own = places[u] - first;
        lists_.push_back(own >= 0 && own < count_ ? own : halo.number_of(u));
      }
    }
    for (const Vertex u : halo.vertices()) {
      states_.push_back({graph.weight(u), 0});
    }
    list_halo(edges);
  }

  /// A vertex of the halo lists only its neighbours in the set.
  void list_halo(index_t edges) {
    variables_.resize(states_.size());
    for (const Vertex u : lists_) {
      variables_[u].degree += is_halo(u) ? 1 : 0;
    }
    for (Vertex u = count_; u < std::ssize(variables_); ++u) {
      variables_[u].start = edges;
      edges += variables_[u].degree;
    }
    lists_.resize(edges);
    for (Vertex v = 0; v < count_; ++v) {
      for (const Vertex u : list_of(v)) {
        if (is_halo(u)) {
          lists_[variables_[u].start + variables_[u].length++] = v;
        }
      }
    }
  }

  void enqueue(Vertex v) {
    const std::int32_t degree = variables_[v].degree;
    links_[v].previous = kNone;
    links_[v].next = std::exchange(buckets_[degree], v);
    if (links_[v].next != kNone) {
      links_[links_[v].next].previous = v;
    }
    least_degree_ = std::min(least_degree_, degree);
  }

  void dequeue(Vertex v) {
    const Links& own = links_[v];
    (own.previous == kNone ? buckets_[variables_[v].degree] : links_[own.previous].next) = own.next;
    if (own.next != kNone) {
      links_[own.next].previous = own.previous;
    }
  }

  /// Puts a variable and its twins into the order.
  void retire(Vertex v) {
    for (Vertex twin = v; twin != kNone; twin = links_[twin].next_twin) {
      order_.push_back(twin);
    }
    remaining_ -= std::exchange(states_[v].weight, 0);
  }

  void eliminate(Vertex pivot) {
    dequeue(pivot);
    retire(pivot);
    gather_clique(pivot);
    weigh_elements();
    for (const Vertex v : clique_) {
      prune(v, pivot);
    }
    for (const Vertex v : clique_) {
      if (!is_halo(v) && states_[v].weight > 0) {
        merge_twins(std::exchange(buckets_of_hashes_[links_[v].hash], kNone));
      }
    }
    store_element(pivot);
  }

  /// The union of the pivot's variables and elements. It absorbs those elements.
  void gather_clique(Vertex pivot) {
    ++mark_;
    clique_.clear();
    const auto take = [&](Vertex v) {
      if (states_[v].weight > 0 && states_[v].mark != mark_) {
        states_[v].mark = mark_;
        clique_.push_back(v);
        prefetch(links_.data() + std::min(v, count_ - 1));
      }
    };
    const auto list = list_of(pivot);
    for (const Vertex e : list.first(variables_[pivot].elements)) {
      const std::int32_t length = std::exchange(elements_[e].length, 0);
      std::ranges::for_each(std::span(pool_.data() + elements_[e].start, length), take);
    }
    std::ranges::for_each(list.subspan(variables_[pivot].elements), take);
    for (const Vertex v : clique_) {
      if (!is_halo(v)) {
        dequeue(v);
      }
    }
  }

  void weigh_elements() {
    for (std::size_t i = 0; i < clique_.size(); ++i) {
      // In a large graph each of these steps leads anywhere in memory.
      const auto later = [&](std::size_t ahead) {
        return clique_[std::min(i + ahead, clique_.size() - 1)];
      };
      prefetch(&variables_[later(12)]);
      prefetch(list_of(later(8)).data());
      for (const Vertex e : list_of(later(4)).first(variables_[later(4)].elements)) {
        prefetch(&elements_[e]);
      }
      const Vertex v = clique_[i];
      const std::int32_t weight = states_[v].weight;
      for (const Vertex e : list_of(v).first(variables_[v].elements)) {
        Element& element = elements_[e];
        element.outside = (element.mark == mark_ ? element.outside : element.weight) - weight;
        element.mark = mark_;
      }
    }
  }

  /// Drops from a list what the new element covers, which leaves room to add that. The degree
  /// becomes a bound on the neighbours outside it; a variable with none goes with the pivot.
  void prune(Vertex v, Vertex pivot) {
    Variable& variable = variables_[v];
    const auto list = list_of(v);
    Vertex* end = list.data();
    index_t outside = 0;
    std::uint32_t hash = 0;
    for (const Vertex e : list.first(variable.elements)) {
      Element& element = elements_[e];
      if (element.length > 0 && element.outside > 0) {
        outside += element.outside;
        hash += * end++ = e;
      } else {
        element.length = 0;
      }
    }
    Vertex* const first_variable = end;
    for (const Vertex u : list.subspan(variable.elements)) {
      if (states_[u].weight > 0 && states_[u].mark != mark_) {
        outside += states_[u].weight;
        hash += * end++ = u;
      }
    }
    *end++ = *first_variable;
    *first_variable = pivot;
    variable.elements = static_cast<std::int32_t>(first_variable - list.data()) + 1;
    variable.length = static_cast<std::int32_t>(end - list.data());
    if (is_halo(v)) {
      return;
    }
    if (outside == 0) {
      retire(v);
      return;
    }
    variable.degree = static_cast<std::int32_t>(std::min<index_t>(variable.degree, outside));
    links_[v].hash = hash & (buckets_of_hashes_.size() - 1);
    links_[v].next = std::exchange(buckets_of_hashes_[links_[v].hash], v);
  }

  /// Of the variables with one hash, those with the same lists become one.
  void merge_twins(Vertex first) {
    for (Vertex v = first; v != kNone && links_[v].next != kNone; v = links_[v].next) {
      if (states_[v].weight == 0) {
        continue;
      }
      // The marks of the clique have served, and an element's number is no variable's any more.
      ++mark_;
      for (const Vertex item : list_of(v)) {
        states_[item].mark = mark_;
      }
      const auto is_marked = [&](Vertex item) { return states_[item].mark == mark_; };
      for (Vertex u = links_[v].next; u != kNone; u = links_[u].next) {
        if (states_[u].weight > 0 && variables_[u].length == variables_[v].length &&
            std::ranges::all_of(list_of(u), is_marked)) {
          states_[v].weight += std::exchange(states_[u].weight, 0);
          links_[links_[v].last_twin].next_twin = u;
          links_[v].last_twin = links_[u].last_twin;
        }
      }
    }
  }

  void store_element(Vertex pivot) {
    std::erase_if(clique_, [&](Vertex v) { return states_[v].weight == 0; });
    std::int32_t weight = 0;
    for (const Vertex v : clique_) {
      weight += states_[v].weight;
    }
    for (const Vertex v : clique_) {
      if (!is_halo(v)) {
        const index_t bound = std::min(index_t{variables_[v].degree} + weight, remaining_);
        variables_[v].degree = static_cast<std::int32_t>(bound) - states_[v].weight;
        enqueue(v);
      }
    }
    if (pool_.size() > 2 * lists_.size()) {
      compact_pool();
    }
    elements_[pivot] = {weight, 0, 0, static_cast<std::int32_t>(clique_.size()), std::ssize(pool_)};
    pool_.insert(pool_.end(), clique_.begin(), clique_.end());
  }

  /// The elements that are not absorbed never hold more than the graph's edges.
  void compact_pool() {
    index_t end = 0;
    for (const Vertex e : order_) {
      Element& element = elements_[e];
      std::copy_n(pool_.begin() + element.start, element.start > end ? element.length : 0,
                  pool_.begin() + end);
      element.start = element.length > 0 ? end : 0;
      end += element.length;
    }
    pool_.resize(end);
  }

  Vertex count_;
  std::vector<State> states_;
  std::vector<Variable> variables_;
  std::vector<Element> elements_;
  std::vector<Links> links_;
  std::vector<Vertex> lists_;
  std::vector<Vertex> pool_;
  std::vector<Vertex> buckets_;
  std::vector<Vertex> buckets_of_hashes_;
  std::vector<Vertex> clique_;
  std::vector<Vertex> order_;
  index_t remaining_ = 0;
  std::int32_t least_degree_ = 0;
  std::uint32_t mark_ = 0;
};

}  // namespace

void order_by_minimum_degree(const CpuBackend& cpu, const Graph& graph,
                             std::span<const Vertex> places, Vertex first,
                             std::span<Vertex> vertices) {
  std::vector<Vertex> order = QuotientGraph(graph, places, first, vertices).eliminate_all(cpu);
  std::ranges::transform(order, order.begin(), [&](Vertex v) { return vertices[v]; });
  std::ranges::copy(order, vertices.begin());
}

}  // namespace zono::sparse
