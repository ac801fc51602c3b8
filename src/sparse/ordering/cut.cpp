#include "sparse/ordering/cut.hpp"

#include <algorithm>
#include <cstdint>

namespace zono::sparse {
namespace {

constexpr double kMaxShare = 0.6;
constexpr int kMaxPasses = 12;

/// A pass ends after so many moves without a better cut, or fewer if the separator is small.
constexpr index_t kMaxPatience = 300;

}  // namespace

index_t Cut::part_limit() const {
  const index_t total = weights_[kLeft] + weights_[kRight] + weights_[kSeparator];
  return static_cast<index_t>(kMaxShare * static_cast<double>(total));
}

Cut::Cost Cut::cost() const {
  const auto [left, right, separator, undecided] = weights_;
  return {std::max<index_t>(std::max(left, right) - part_limit(), 0),
          static_cast<double>(separator + 1) / static_cast<double>((left + 1) * (right + 1))};
}

void Cut::assign(Vertex v, Side side) {
  weights_[sides_[v]] -= graph_->weight(v);
  weights_[side] += graph_->weight(v);
  sides_[v] = side;
}

void Cut::list_separator() {
  for (Vertex v = 0; v < graph_->size(); ++v) {
    if (sides_[v] == kSeparator) {
      separator_.push_back(v);
    }
  }
}

Cut Cut::grown_from(const Graph& graph, Vertex seed, Vertex& last_reached) {
  Cut cut(graph);
  cut.sides_.assign(graph.size(), kRight);
  for (Vertex v = 0; v < graph.size(); ++v) {
    cut.weights_[kRight] += graph.weight(v);
  }
  PooledVector<Vertex> queue;
  queue.reserve(graph.size());
  const auto reach = [&](Vertex v) {
    if (cut.sides_[v] == kRight) {
      cut.assign(v, kSeparator);
      queue.push_back(v);
    }
  };
  Cost best = cut.cost();
  index_t best_swept = 0;
  index_t best_reached = 0;
  reach(seed);
  for (Vertex swept = 0, unreached = 0; swept < graph.size(); ++swept) {
    while (swept == std::ssize(queue)) {  // On to another component.
      reach(unreached++);
    }
    cut.assign(queue[swept], kLeft);
    std::ranges::for_each(graph.neighbours(queue[swept]), reach);
    if (const Cost cost = cut.cost(); cost < best) {
      best = cost;
      best_swept = swept + 1;
      best_reached = std::ssize(queue);
    }
  }
  for (index_t i = best_swept; i < graph.size(); ++i) {
    cut.assign(queue[i], i < best_reached ? kSeparator : kRight);
  }
  cut.list_separator();
  last_reached = queue.back();
  return cut;
}

Cut Cut::completed(const Graph& graph, PooledVector<Side> sides) {
  Cut cut(graph);
  cut.sides_ = std::move(sides);
  PooledVector<Vertex> undecided;
  for (Vertex v = 0; v < graph.size(); ++v) {
    cut.weights_[cut.sides_[v]] += graph.weight(v);
    if (cut.sides_[v] == kUndecided) {
      undecided.push_back(v);
    }
  }
  // A vertex is tried once, and again whenever a neighbour has taken a side.
  PooledVector<Vertex> queue = undecided;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const Vertex v = queue[next];
    if (cut.sides_[v] != kUndecided) {
      continue;
    }
    std::array<bool, 4> touches{};
    for (const Vertex u : graph.neighbours(v)) {
      touches[cut.sides_[u]] = true;
    }
    if (touches[kLeft] && touches[kRight]) {
      cut.assign(v, kSeparator);
    } else if (touches[kLeft] || touches[kRight]) {
      cut.assign(v, touches[kLeft] ? kLeft : kRight);
      std::ranges::copy_if(graph.neighbours(v), std::back_inserter(queue),
                           [&](Vertex u) { return cut.sides_[u] == kUndecided; });
    }
  }
  const Side lighter = cut.weights_[kLeft] < cut.weights_[kRight] ? kLeft : kRight;
  for (const Vertex v : undecided) {
    cut.assign(v, cut.sides_[v] == kUndecided ? lighter : cut.sides_[v]);
  }
  cut.list_separator();
  return cut;
}

Cut Cut::projected(const Graph& fine, const PooledVector<Vertex>& groups) const {
  Cut cut(fine);
  cut.weights_ = weights_;
  cut.sides_.resize(groups.size());
  std::ranges::transform(groups, cut.sides_.begin(), [&](Vertex group) { return sides_[group]; });
  cut.list_separator();
  return cut;
}

/// Fiduccia-Mattheyses moves towards one side. A vertex that goes there pulls its neighbours on the
/// other side into the separator, so each moves at most twice and gains only rise.
struct Cut::Pass {
  struct Candidate {
    std::uint64_t rank;
    Vertex vertex;

    bool operator<(const Candidate& other) const { return rank < other.rank; }
  };

  explicit Pass(Cut& cut) : cut(cut), graph(*cut.graph_), gains(graph.size()) {}

  /// Tells whether it found a better cut.
  bool run(const CpuBackend& cpu, Side target) {
    to = target;
    from = target == kLeft ? kRight : kLeft;
    heap.clear();
    moves.clear();
    for (const Vertex v : cut.separator_) {
      offer_anew(v);
    }
    const index_t patience = std::min(std::ssize(cut.separator_), kMaxPatience);
    const index_t limit = cut.part_limit();
    Cost best = cut.cost();
    std::size_t best_moves = 0;
    for (index_t step = 0, in_vain = 0; !heap.empty() && in_vain < patience; ++step) {
      poll_at(cpu, step);
      std::ranges::pop_heap(heap, std::less());
      const Vertex v = heap.back().vertex;
      heap.pop_back();
      if (cut.sides_[v] != kSeparator || cut.weights_[to] + graph.weight(v) > limit) {
        continue;
      }
      move(v);
      ++in_vain;
      if (const Cost cost = cut.cost(); cost < best) {
        best = cost;
        best_moves = moves.size();
        in_vain = 0;
      }
    }
    keep(best_moves);
    return best_moves > 0;
  }

  /// Of equal gains the latest wins, which lets a row of moves straighten a stretch.
  void offer(Vertex v) {
    const auto gain = static_cast<std::uint64_t>(index_t{gains[v]} + (index_t{1} << 31));
    heap.push_back({gain << 32 | ++offers, v});
    std::ranges::push_heap(heap, std::less());
  }

  void offer_anew(Vertex v) {
    std::int32_t gain = graph.weight(v);
    for (const Vertex u : graph.neighbours(v)) {
      gain -= cut.sides_[u] == from ? graph.weight(u) : 0;
    }
    gains[v] = gain;
    offer(v);
  }

  void move(Vertex v) {
    cut.assign(v, to);
    moves.push_back(v);
    for (const Vertex pulled : graph.neighbours(v)) {
      if (cut.sides_[pulled] != from) {
        continue;
      }
      for (const Vertex u : graph.neighbours(pulled)) {
        if (cut.sides_[u] == kSeparator) {
          gains[u] += graph.weight(pulled);
          offer(u);
        }
      }
      cut.assign(pulled, kSeparator);
      moves.push_back(pulled);
      offer_anew(pulled);
    }
  }

  /// Takes back all but the first `count` moves.
  void keep(std::size_t count) {
    for (; moves.size() > count; moves.pop_back()) {
      cut.assign(moves.back(), cut.sides_[moves.back()] == to ? kSeparator : from);
    }
    cut.separator_.insert(cut.separator_.end(), moves.begin(), moves.end());
    std::erase_if(cut.separator_, [&](Vertex v) { return cut.sides_[v] != kSeparator; });
  }

  Cut& cut;
  const Graph& graph;
  Side to = kLeft;
  Side from = kRight;
  PooledVector<std::int32_t> gains;
  std::vector<Candidate> heap;
  PooledVector<Vertex> moves;
  std::uint32_t offers = 0;
};

void Cut::refine(const CpuBackend& cpu) {
  Pass pass(*this);
  Side target = weights_[kLeft] < weights_[kRight] ? kLeft : kRight;
  for (int i = 0, failures = 0; i < kMaxPasses && failures < 2; ++i) {
    failures = pass.run(cpu, target) ? 0 : failures + 1;
    target = target == kLeft ? kRight : kLeft;
  }
}

}  // namespace zono::sparse
