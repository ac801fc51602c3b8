// From supernodes of vertices to the lists of rows that a factorisation follows.

#include <algorithm>
#include <utility>

#include "core/parallel/reduce.hpp"
#include "core/parallel/select.hpp"
#include "sparse/loops.hpp"
#include "sparse/symbolic/symbolic.hpp"
#include "zono/errors.hpp"

namespace zono::sparse {
namespace {

struct Ranking {
  /// The rank of each vertex, and the first position of each rank and of each supernode.
  Array<std::uint32_t, 1> ranks;
  Array<std::uint32_t, 1> of_ranks;
  Array<std::uint32_t, 1> of_nodes;
};

Ranking order_rows(const ThisBackend& backend, Supernodes& supernodes, Symbolic& symbolic) {
  const Grouping& grouping = supernodes.grouping;
  const index_t vertices = grouping.weights.size();
  const index_t size = grouping.vertices.size();
  auto ranks = backend.allocate<std::uint32_t>(vertices);
  const auto weight = [order = supernodes.order.data(), weights = grouping.weights.data(),
                       rank = ranks.data()] ZONO_ANYWHERE(index_t i) {
    rank[order[i]] = i;
    return weights[order[i]];
  };
  auto of_ranks = lay_out(backend, "sparse.rank", vertices, weight, 4);

  symbolic.rows = backend.allocate<std::uint32_t>(size);
  symbolic.positions = backend.allocate<std::int32_t>(size);
  const auto place = [vertex = grouping.vertices.data(), offsets = grouping.offsets.data(),
                      rank = ranks.data(), first = of_ranks.data(), rows = symbolic.rows.data(),
                      positions = symbolic.positions.data()] ZONO_ANYWHERE(index_t row) {
    positions[row] = static_cast<std::int32_t>(first[rank[vertex[row]]] + offsets[row]);
    rows[positions[row]] = row;
  };
  for_each(backend, "sparse.positions", size, place, 4);

  supernodes.first_ranks.push_back(vertices);
  const auto later = to_device(backend, supernodes.first_ranks);
  auto of_nodes = backend.allocate<std::uint32_t>(supernodes.singles + later.size());
  const auto begin = [singles = supernodes.singles, first_ranks = later.data(),
                      first = of_ranks.data(), out = of_nodes.data()] ZONO_ANYWHERE(index_t node) {
    out[node] = first[node < singles ? node : first_ranks[node - singles]];
  };
  for_each(backend, "sparse.first_pivots", of_nodes.size(), begin);
  return {std::move(ranks), std::move(of_ranks), std::move(of_nodes)};
}

/// Each supernode above `bits` bits of the rank of each vertex in its border.
Array<std::uint64_t, 1> sort_borders(const ThisBackend& backend,
                                     std::vector<Array<std::uint64_t, 1>> lists,
                                     const Ranking& ranking, int bits) {
  index_t count = 0;
  for (const auto& list : lists) {
    count += list.size();
  }
  auto keys = backend.allocate<std::uint64_t>(count);
  std::uint64_t* next = keys.data();
  for (const auto& list : lists) {
    const auto rank = [=, from = list.data(), ranks = ranking.ranks.data()]
        ZONO_ANYWHERE(index_t i) {
          next[i] = from[i] >> 32 << bits | ranks[static_cast<std::uint32_t>(from[i])];
        };
    for_each(backend, "sparse.rank_borders", list.size(), rank, 2);
    next += list.size();
  }
  lists.clear();
  sort(backend, keys, bits + bit_width(ranking.of_nodes.size()));
  return keys;
}

/// Writes all supernodes as if they were small. Returns the supernode of each row of a border.
Array<std::uint32_t, 1> list_rows(const ThisBackend& backend, Supernodes& supernodes,
                                  const Ranking& ranking, SmallPart& part) {
  const index_t count = ranking.of_nodes.size() - 1;
  const index_t small = supernodes.level_starts.back();
  const int bits = bit_width(ranking.ranks.size());
  const auto sorted = sort_borders(backend, std::move(supernodes.borders), ranking, bits);
  const std::uint64_t* keys = sorted.data();
  const std::uint32_t* of_ranks = ranking.of_ranks.data();
  const std::uint32_t* of_nodes = ranking.of_nodes.data();
  const std::uint64_t mask = (std::uint64_t{1} << bits) - 1;
  const auto weight = [=] ZONO_ANYWHERE(index_t i) {
    return of_ranks[(keys[i] & mask) + 1] - of_ranks[keys[i] & mask];
  };
  const auto node_of = [=]
      ZONO_ANYWHERE(index_t i) { return static_cast<index_t>(keys[i] >> bits); };

  const auto measure = [=] ZONO_ANYWHERE(index_t i) {
    const index_t node = node_of(i);
    const double rows = weight(i);
    return Sums{rows, node < small ? rows * (of_nodes[node + 1] - of_nodes[node]) : 0};
  };
  const auto [rows, entries] = reduce(backend, "sparse.measure_borders", sorted.size(), measure);
  const auto size = static_cast<double>(supernodes.grouping.vertices.size());
  if (std::max(rows, entries + size * (kMaxSmallPivots + 1) / 2) >= kNothing) {
    throw MemoryError("this needs more than 2^32 - 1 rows of borders or entries of small panels");
  }

  const auto of_keys = lay_out(backend, "sparse.weigh_borders", sorted.size(), weight, 2);
  part.borders = backend.allocate<std::int32_t>(static_cast<index_t>(rows));
  auto row_nodes = backend.allocate<std::uint32_t>(part.borders.size());
  const auto expand = [=, starts = of_keys.data(), borders = part.borders.data(),
                       nodes = row_nodes.data()] ZONO_ANYWHERE(index_t i) {
    for (std::uint32_t k = 0; k < starts[i + 1] - starts[i]; ++k) {
      borders[starts[i] + k] = static_cast<std::int32_t>(of_ranks[keys[i] & mask] + k);
      nodes[starts[i] + k] = node_of(i);
    }
  };
  for_each(backend, "sparse.expand_borders", sorted.size(), expand, 8);

  const auto first_keys =
      segment_starts(backend, "sparse.first_keys", sorted.size(), count, node_of);
  const auto first_border = [first = first_keys.data(), starts = of_keys.data()]
      ZONO_ANYWHERE(index_t node) { return starts[first[node]]; };
  const auto panel_entries = [=] ZONO_ANYWHERE(index_t node) {
    const index_t border = first_border(node + 1) - first_border(node);
    return node < small ? small_entries(of_nodes[node + 1] - of_nodes[node], border) : 0;
  };
  const auto panels = lay_out(backend, "sparse.small_panels", count, panel_entries, 4);
  part.nodes = backend.allocate<SmallNode>(count + 1);
  const auto write = [=, starts = panels.data(), nodes = part.nodes.data()]
      ZONO_ANYWHERE(index_t node) {
        nodes[node] = {starts[node], static_cast<std::int32_t>(of_nodes[node]), first_border(node)};
      };
  for_each(backend, "sparse.small_nodes", count + 1, write, 4);
  return row_nodes;
}

void find_owners(const ThisBackend& backend, index_t small, Symbolic& symbolic) {
  const index_t count = symbolic.small.nodes.size() - 1;
  symbolic.owners = backend.allocate<std::int32_t>(symbolic.size());
  const auto own = [=, nodes = symbolic.small.nodes.data(), owners = symbolic.owners.data()]
      ZONO_ANYWHERE(const Team& team, index_t, index_t node) {
        for (index_t position = nodes[node].first_pivot + team.rank();
             position < nodes[node + 1].first_pivot; position += team.size()) {
          owners[position] = static_cast<std::int32_t>(node < small ? node : ~(count - 1 - node));
        }
      };
  for_each_team(backend, "sparse.owners", 1, count, team_bits(8), own, 4);
}

/// The first `count` rows of the borders, but for those that stay within a task.
Array<std::uint32_t, 1> rows_to_list(const ThisBackend& backend,
                                     const Array<std::uint32_t, 1>& row_nodes, index_t count,
                                     const SmallPart& part) {
  std::vector<std::uint32_t> task_ends;
  for (const std::uint32_t end : part.task_starts) {
    task_ends.resize(end, end);
  }
  const auto ends = to_device(backend, task_ends);
  const auto leaves_task = [end = ends.data(), node_of = row_nodes.data(),
                            nodes = part.nodes.data(), borders = part.borders.data()]
      ZONO_ANYWHERE(index_t i) {
        return end == nullptr || borders[i] >= nodes[end[node_of[i]]].first_pivot;
      };
  return select(backend, "sparse.listed_rows", count, leaves_task);
}

void list_uses(const ThisBackend& backend, const Array<std::uint32_t, 1>& row_nodes, index_t rows,
               index_t size, SmallPart& part) {
  auto sources = rows_to_list(backend, row_nodes, rows, part);
  const index_t count = sources.size();
  auto targets = backend.allocate<std::uint64_t>(count);
  const auto pair = [borders = part.borders.data(), keys = targets.data(), source = sources.data()]
      ZONO_ANYWHERE(index_t i) { keys[i] = borders[source[i]]; };
  for_each(backend, "sparse.targets", count, pair);
  sort(backend, targets, bit_width(size), &sources);
  const auto target = [keys = targets.data()] ZONO_ANYWHERE(index_t i) { return keys[i]; };
  part.use_starts = segment_starts(backend, "sparse.use_starts", count, size, target);
  part.uses = backend.allocate<Use>(count);
  const auto write = [source = sources.data(), node_of = row_nodes.data(),
                      nodes = part.nodes.data(), uses = part.uses.data()] ZONO_ANYWHERE(index_t i) {
    const std::uint32_t node = node_of[source[i]];
    uses[i] = {node, source[i] - nodes[node].first_border};
  };
  for_each(backend, "sparse.uses", count, write, 4);
}

/// `node_starts` has the levels' first supernodes, and then that of the fronts and their end.
void measure_levels(const ThisBackend& backend, const std::vector<index_t>& node_starts,
                    const Grouping& grouping, Symbolic& symbolic) {
  SmallPart& part = symbolic.small;
  const auto starts = to_device(backend, node_starts);
  const index_t count = starts.size() - 1;
  auto levels = backend.allocate<SmallLevel>(count);
  const auto describe = [first = starts.data(), nodes = part.nodes.data(),
                         uses = part.use_starts.data(), out = levels.data()]
      ZONO_ANYWHERE(index_t i) {
        const SmallNode begin = nodes[first[i]];
        const SmallNode end = nodes[first[i + 1]];
        out[i] = {.nodes = {first[i], first[i + 1] - first[i]},
                  .positions = {begin.first_pivot, end.first_pivot - begin.first_pivot},
                  .pieces = {0, 0},
                  .uses = uses[end.first_pivot] - uses[begin.first_pivot],
                  .border_rows = end.first_border - begin.first_border,
                  .most_uses = 0,
                  .most_pivots = 0,
                  .misfit_widths = 0};
      };
  for_each(backend, "sparse.levels", count, describe, 8);
  const auto weigh = [=, uses = part.use_starts.data(), map = symbolic.map(), all = levels.data(),
                      rows = symbolic.rows.data(), vertices = grouping.vertices.data(),
                      weights = grouping.weights.data()] ZONO_ANYWHERE(index_t position) {
    const auto has_begun = [&](index_t i) { return all[i].positions.first <= position; };
    SmallLevel& level = all[partition_point(1, count, has_begun) - 1];
    const std::uint32_t own = uses[position + 1] - uses[position];
    atomic_raise(level.most_uses, own > kMaxWholeUses ? 0 : own);
    atomic_raise<std::uint32_t>(level.most_pivots, map.column(position).pivots);
    const std::uint32_t weight = weights[vertices[rows[position]]];
    std::uint32_t misfits = 0;
    each<kMaxRunWidth>([&](int k) { misfits |= weight % (k + 1) != 0 ? 2U << k : 0; });
    if ((misfits & ~atomic_read(level.misfit_widths)) != 0) {
      atomic_or(level.misfit_widths, misfits);
    }
  };
  for_each(backend, "sparse.most_uses", kThisIsGpu ? part.use_starts.size() - 1 : 0, weigh);
  auto found = to_host(backend, levels.data(), count);
  part.levels.assign(found.span().begin(), found.span().end());
}

/// A piece has at least as many uses as sums, so that these take no more room than the lists.
void cut_long_columns(const ThisBackend& backend, Symbolic& symbolic) {
  constexpr index_t kLeastUsesOfPiece = 512;
  SmallPart& part = symbolic.small;
  const std::uint32_t* starts = part.use_starts.data();
  const auto is_long = [=]
      ZONO_ANYWHERE(index_t i) { return starts[i + 1] - starts[i] > kMaxWholeUses; };
  const auto positions = select(backend, "sparse.long_columns", symbolic.size(), is_long);
  auto wholes = backend.allocate<Piece>(positions.size());
  const auto describe = [=, map = symbolic.map(), chosen = positions.data(), out = wholes.data()]
      ZONO_ANYWHERE(index_t i) {
        const auto position = static_cast<std::int32_t>(chosen[i]);
        const Column column = map.column(position);
        const index_t rows = column.rows() - (position - column.first_pivot);
        out[i] = {position, starts[position], starts[position + 1], 1, rows};
      };
  for_each(backend, "sparse.describe_long", wholes.size(), describe);

  std::vector<Piece> pieces;
  auto level = part.levels.begin();
  for (auto found = to_host(backend, wholes.data(), wholes.size());
       const Piece& whole : found.span()) {
    while (whole.position >= level->positions.first + level->positions.count) {
      (++level)->pieces.first = std::ssize(pieces);
    }
    const index_t uses = whole.end_use - whole.first_use;
    const index_t count = ceil_div(uses, std::max(kLeastUsesOfPiece, whole.sums));
    const auto start = [&](index_t i) {
      return static_cast<std::uint32_t>(whole.first_use + uses * i / count);
    };
    for (index_t i = 0; i < count; ++i) {
      pieces.push_back({whole.position, start(i), start(i + 1),
                        static_cast<std::int32_t>(i == 0 ? count : 0), part.piece_sums});
      part.piece_sums += whole.sums;
    }
    level->pieces.count += count;
  }
  part.pieces = to_device(backend, pieces);
  part.levels_on_gpu = to_device(backend, part.levels);
}

void find_sources(const ThisBackend& backend, const Array<Front, 1>& all, std::int32_t* sources) {
  const auto find = [=, fronts = all.data()] ZONO_ANYWHERE(const Team& team, index_t, index_t i) {
    const Front& child = fronts[i];
    if (child.parent < 0) {
      return;
    }
    const Front& parent = fronts[child.parent];
    std::int32_t* own =
        sources + (parent.sources_of(static_cast<int>(i - parent.first_child)) - sources);
    for (int row = team.rank(); row < parent.rows(); row += team.size()) {
      own[row] = -1;
    }
    team.wait();
    for (int k = team.rank(); k < child.border; k += team.size()) {
      own[parent.row_at(child.border_rows[k])] = k;
    }
  };
  for_each_team(backend, "sparse.sources", 1, all.size(), team_bits(kTile), find, 1024);
}

/// `nodes` has the fronts as `list_rows` wrote them, and their end.
void make_fronts(const ThisBackend& backend, const std::vector<std::int32_t>& parents,
                 const SmallNode* nodes, Symbolic& symbolic) {
  std::vector<Front> fronts(parents.size());
  index_t source_count = 0;
  for (std::int32_t i = 0; i < std::ssize(fronts); ++i) {
    const SmallNode& node = nodes[fronts.size() - 1 - i];
    const SmallNode& next = (&node)[1];
    fronts[i] = {.first_pivot = node.first_pivot,
                 .pivots = next.first_pivot - node.first_pivot,
                 .border = static_cast<std::int32_t>(next.first_border - node.first_border),
                 .border_rows = symbolic.small.borders.data() + node.first_border,
                 .parent = parents[i]};
    if (parents[i] >= 0) {
      Front& parent = fronts[parents[i]];
      parent.first_child = i - parent.children++;
      source_count += parent.rows();
    }
  }
  std::int32_t* const sources =
      symbolic.lists.emplace_back(backend.allocate<std::int32_t>(source_count)).data();
  for (const std::int32_t* next = sources; Front & front : fronts) {
    front.sources = std::exchange(next, next + index_t{front.children} * front.rows());
  }
  for (index_t first = 0; first < std::ssize(fronts);) {
    const index_t end = std::ranges::lower_bound(parents, first) - parents.begin();
    symbolic.plan.add_level(std::span(fronts).subspan(first, end - first), backend.workers());
    first = end;
  }
  symbolic.fronts = to_device(backend, fronts);
  find_sources(backend, symbolic.fronts, sources);
}

}  // namespace

template <class AnyBackend>
Symbolic arrange(const AnyBackend& backend, std::shared_ptr<const Structure> structure,
                 Supernodes supernodes) {
  if constexpr (std::is_same_v<AnyBackend, CpuBackend>) {
    group_into_subtrees(backend, supernodes);
  }
  Symbolic symbolic;
  symbolic.structure = std::move(structure);
  SmallPart& part = symbolic.small;
  part.task_starts = std::move(supernodes.task_starts);
  const index_t small = supernodes.level_starts.back();
  const auto row_nodes =
      list_rows(backend, supernodes, order_rows(backend, supernodes, symbolic), part);
  find_owners(backend, small, symbolic);

  const auto large = to_host(backend, part.nodes.data() + small, part.nodes.size() - small);
  symbolic.plan.panel_entries = round_up<index_t>(large.data()->panel_start, kAlignment);
  make_fronts(backend, supernodes.parents, large.data(), symbolic);
  if (small > 0) {
    list_uses(backend, row_nodes, large.data()->first_border, symbolic.size(), part);
    supernodes.level_starts.push_back(part.nodes.size() - 1);
    measure_levels(backend, supernodes.level_starts, supernodes.grouping, symbolic);
  }
  if (small > 0 && kThisIsGpu) {
    cut_long_columns(backend, symbolic);
  }
  complete(backend, symbolic);
  return symbolic;
}

template <class AnyBackend>
void complete(const AnyBackend& backend, Symbolic& symbolic) {
  symbolic.tasks = to_device(backend, std::exchange(symbolic.plan.tasks, {}));
  const StructureView view = symbolic.structure->view();
  symbolic.bases = backend.template allocate<index_t>(view.size);
  symbolic.offsets = backend.template allocate<std::uint32_t>(view.entries);
  const auto locate = [=, map = symbolic.map(), positions = symbolic.positions.data(),
                       bases = symbolic.bases.data(), offsets = symbolic.offsets.data()]
      ZONO_ANYWHERE(index_t row, index_t begin, index_t end) {
        const std::int32_t pivot = positions[row];
        const Column column = map.column(pivot);
        if (begin == view.starts[row]) {
          bases[row] = column.base;
        }
        int found = -1;
        std::int32_t last = -2;
        for (index_t entry = begin; entry < end; ++entry) {
          const std::int32_t other = positions[view.columns[entry]];
          if (other >= pivot) {
            found = other == last + 1 ? found + 1 : column.find(other);
            last = other;
          }
          offsets[entry] = other < pivot ? index_t{kNothing} : column.offset(found);
        }
      };
  for_each_piece<1>(backend, "sparse.locate", view, locate);
}

ZONO_FOR_THIS_BACKEND(arrange);
ZONO_FOR_THIS_BACKEND(complete);

}  // namespace zono::sparse
