// Minimum degree where it is easy. In each round, the vertices of low degree that come before all
// their neighbours are eliminated at once. A chain halves with each round, so it stays shallow.

#include <algorithm>
#include <optional>
#include <utility>

#include "core/math/integers.hpp"
#include "sparse/loops.hpp"
#include "sparse/matrix/build.hpp"
#include "sparse/ordering/supernodes.hpp"

namespace zono::sparse {
namespace {

/// A vertex that is peeled has at most so many neighbours, with so many rows.
constexpr int kMaxNeighbours = 32;
constexpr std::uint64_t kMaxBorder = 512;

/// And at most so many neighbours are peers, not hubs: more would spoil the cuts of a mesh.
constexpr int kMaxPeers = 6;
constexpr int kHubRatio = 4;

/// A round must remove one vertex in so many.
constexpr index_t kLeastYield = 16;

/// Of consecutive numbers, every other one then comes before both its neighbours.
ZONO_INLINE std::uint32_t reversed(std::uint32_t bits) {
  bits = (bits >> 1 & 0x55555555) | (bits & 0x55555555) << 1;
  bits = (bits >> 2 & 0x33333333) | (bits & 0x33333333) << 2;
  bits = (bits >> 4 & 0x0F0F0F0F) | (bits & 0x0F0F0F0F) << 4;
  bits = (bits >> 8 & 0x00FF00FF) | (bits & 0x00FF00FF) << 8;
  return bits >> 16 | bits << 16;
}

/// A vertex's degree in vertices and in rows, as far as they matter.
struct Claim {
  std::uint16_t neighbours;
  std::uint16_t border;
};

/// For each vertex, how many before it are chosen; then their number.
Array<std::uint32_t, 1> choose(const ThisBackend& backend, const Remainder& remainder) {
  const StructureView graph = remainder.edges.view();
  const std::uint32_t* weights = remainder.weights.data();
  auto storage = backend.allocate<Claim>(graph.size);
  Claim* const claims = storage.data();
  const auto measure = [=] ZONO_ANYWHERE(index_t v) {
    const index_t neighbours = graph.starts[v + 1] - graph.starts[v];
    std::uint64_t border = neighbours > kMaxNeighbours ? kMaxBorder + 1 : 0;
    for (index_t edge = graph.starts[v]; edge < graph.starts[v + 1] && border <= kMaxBorder;) {
      border += weights[graph.columns[edge++]];
    }
    claims[v] = {static_cast<std::uint16_t>(std::min<index_t>(neighbours, 0xFFFF)),
                 static_cast<std::uint16_t>(std::min(border, kMaxBorder + 1))};
  };
  for_each(backend, "sparse.degrees", graph.size, measure, 8);

  const auto is_chosen = [=] ZONO_ANYWHERE(index_t v) {
    const Claim own = claims[v];
    if (own.border > kMaxBorder || weights[v] > kMaxSmallPivots) {
      return false;
    }
    int peers = 0;
    bool is_first = true;
    for (index_t edge = graph.starts[v]; edge < graph.starts[v + 1]; ++edge) {
      const std::int32_t u = graph.columns[edge];
      const Claim other = claims[u];
      peers += other.neighbours < kHubRatio * own.neighbours ? 1 : 0;
      is_first &= (std::uint64_t{own.border} << 32 | reversed(v)) <
                  (std::uint64_t{other.border} << 32 | reversed(u));
    }
    return is_first && peers <= kMaxPeers;
  };
  return lay_out(backend, "sparse.choose_low", graph.size, is_chosen, 16);
}

struct Round {
  StructureView graph;
  const std::uint32_t* ranks;

  ZONO_INLINE bool is_chosen(index_t v) const { return ranks[v] != ranks[v + 1]; }
  ZONO_INLINE std::uint64_t renumbered(index_t v) const { return v - ranks[v]; }
};

/// Keys that come grouped by row: those of vertex v from `starts[graph.starts[v]]` on.
template <class AnyBackend>
void sort_rows(const AnyBackend& backend, const StructureView& graph, const std::uint32_t* starts,
               Array<std::uint64_t, 1>& keys, int bits) {
  if constexpr (std::is_same_v<AnyBackend, CpuBackend>) {
    const auto sort_row = [&](index_t v) {
      std::sort(keys.data() + starts[graph.starts[v]], keys.data() + starts[graph.starts[v + 1]]);
    };
    for_each(backend, "sparse.sort_rows", graph.size, sort_row, 32);
  } else {
    sort(backend, keys, 2 * bits);
  }
}

/// The edges that remain, and those that join the neighbours of each chosen vertex. Gives nothing
/// if they are far more than there were.
std::optional<Structure> edges_after(const ThisBackend& backend, const Round& round, index_t size) {
  const StructureView graph = round.graph;
  // An edge to a chosen vertex gets a bit for each of that one's neighbours that is new to it.
  auto masks = backend.allocate<std::uint32_t>(graph.entries);
  const auto count = [=, out = masks.data()] ZONO_ANYWHERE(index_t edge) {
    const std::int32_t v = graph.rows[edge];
    const std::int32_t u = graph.columns[edge];
    out[edge] = 0;
    if (round.is_chosen(v) || !round.is_chosen(u)) {
      return round.is_chosen(v) ? 0 : 1;
    }
    int added = 0;
    for (index_t onward = graph.starts[u]; onward < graph.starts[u + 1]; ++onward) {
      if (graph.columns[onward] != v && graph.find(v, graph.columns[onward], -1) < 0) {
        out[edge] |= 1U << (onward - graph.starts[u]);
        ++added;
      }
    }
    return added;
  };
  const auto starts = lay_out(backend, "sparse.count_fill", graph.entries, count, 8);
  const index_t total = total_of(backend, starts);
  if (total > 2 * graph.entries) {
    return std::nullopt;
  }
  const int bits = bit_width(size);
  auto keys = backend.allocate<std::uint64_t>(total);
  const auto write = [=, mask = masks.data(), start = starts.data(), all = keys.data()]
      ZONO_ANYWHERE(index_t edge) {
        if (start[edge] == start[edge + 1]) {
          return;
        }
        const std::uint64_t row = round.renumbered(graph.rows[edge]) << bits;
        const std::int32_t u = graph.columns[edge];
        std::uint64_t* key = all + start[edge];
        if (mask[edge] == 0) {
          *key = row | round.renumbered(u);
        }
        for (std::uint32_t left = mask[edge]; left != 0; left &= left - 1) {
          *key++ = row | round.renumbered(graph.columns[graph.starts[u] + lowest_bit(left)]);
        }
      };
  for_each(backend, "sparse.fill", graph.entries, write, 4);
  sort_rows(backend, graph, starts.data(), keys, bits);
  return merge_keys(backend, keys, bits, size).structure;
}

/// Adds the chosen vertices as a level, and gives the others their places in `next`.
void record(const ThisBackend& backend, const Round& round, const Remainder& remainder,
            Remainder& next, Supernodes& supernodes) {
  const StructureView graph = round.graph;
  const auto degree = [=] ZONO_ANYWHERE(index_t v) {
    return round.is_chosen(v) ? graph.starts[v + 1] - graph.starts[v] : 0;
  };
  const auto starts = lay_out(backend, "sparse.count_borders", graph.size, degree, 2);
  auto keys = backend.allocate<std::uint64_t>(total_of(backend, starts));
  const auto move = [=, first = supernodes.singles, order = supernodes.order.data(),
                     start = starts.data(), all = keys.data(), names = remainder.names.data(),
                     weights = remainder.weights.data(), next_names = next.names.data(),
                     next_weights = next.weights.data()] ZONO_ANYWHERE(index_t v) {
    if (!round.is_chosen(v)) {
      next_names[round.renumbered(v)] = names[v];
      next_weights[round.renumbered(v)] = weights[v];
      return;
    }
    const index_t node = first + round.ranks[v];
    order[node] = names[v];
    for (index_t i = 0; i < start[v + 1] - start[v]; ++i) {
      all[start[v] + i] = border_key(node, names[graph.columns[graph.starts[v] + i]]);
    }
  };
  for_each(backend, "sparse.record", graph.size, move, 8);
  supernodes.borders.push_back(std::move(keys));
  supernodes.singles += graph.size - next.names.size();
  supernodes.level_starts.push_back(supernodes.singles);
}

}  // namespace

template <class AnyBackend>
void peel(const AnyBackend& backend, Remainder& remainder, Supernodes& supernodes) {
  // With more edges than this, a round's counts might not fit their 32 bits.
  while (remainder.edges.size() > 0 && remainder.edges.entries() < kNothing / kMaxNeighbours) {
    const auto ranks = choose(backend, remainder);
    const Round round{remainder.edges.view(), ranks.data()};
    const index_t chosen = total_of(backend, ranks);
    const index_t left = round.graph.size - chosen;
    std::optional<Structure> edges =
        chosen * kLeastYield < round.graph.size ? std::nullopt : edges_after(backend, round, left);
    if (!edges) {
      return;
    }
    Remainder next{std::move(*edges), backend.template allocate<std::uint32_t>(left),
                   backend.template allocate<std::uint32_t>(left)};
    record(backend, round, remainder, next, supernodes);
    remainder = std::move(next);
  }
}

ZONO_FOR_THIS_BACKEND(peel);

}  // namespace zono::sparse
