// The symbolic factorisation, from the root down. A child's border consists of those rows of its
// parent's front that have an entry in the child's subtree.

#include "sparse/factor/analysis.hpp"

#include <bit>
#include <utility>

#include "core/math/integers.hpp"
#include "core/math/search.hpp"
#include "core/parallel/this_backend.hpp"
#include "zono/errors.hpp"

namespace zono::sparse {
namespace {

/// Fills in the positions and owners. Returns, for each row, the first position of its front.
Array<std::int32_t, 1> index_rows(const ThisBackend& backend, const Tree& tree,
                                  Analysis& analysis) {
  constexpr int kLanes = kThisIsGpu ? 16 : 1;
  const auto nodes = to_device(backend, tree.nodes);
  analysis.positions = backend.allocate<std::int32_t>(analysis.size());
  analysis.owners = backend.allocate<std::int32_t>(analysis.size());
  auto leaders = backend.allocate<std::int32_t>(analysis.size());
  const auto fill = [all = nodes.data(), rows = analysis.rows.data(), leader = leaders.data(),
                     positions = analysis.positions.data(), owners = analysis.owners.data()]
      ZONO_ANYWHERE(index_t i) {
        const Node node = all[i / kLanes];
        for (index_t position = node.first_pivot + i % kLanes; position < node.end;
             position += kLanes) {
          positions[rows[position]] = static_cast<std::int32_t>(position);
          owners[rows[position]] = static_cast<std::int32_t>(i / kLanes);
          leader[rows[position]] = node.first_pivot;
        }
      };
  for_each(backend, "sparse.owners", nodes.size() * kLanes, fill, 2 * kLeafRows);
  return leaders;
}

/// For each position, the earlier fronts in which its row has entries, by their first positions.
struct Links {
  struct View {
    int bits;
    const std::uint64_t* keys;
    const std::uint32_t* starts;

    ZONO_INLINE bool reaches(std::int32_t position, std::int32_t begin, std::int32_t end) const {
      const std::uint64_t base = static_cast<std::uint64_t>(position) << bits;
      const index_t last = starts[position + 1];
      const index_t link = lower_bound(keys, starts[position], last, base + begin);
      return link < last && keys[link] < base + end;
    }
  };

  int bits;
  Array<std::uint64_t, 1> keys;
  Array<std::uint32_t, 1> starts;

  View view() const { return {bits, keys.data(), starts.data()}; }
};

/// Calls `visit(leader)` for the row's links. Some may come twice.
template <class Visit>
ZONO_INLINE void each_link(const StructureView& view, const std::int32_t* leaders, index_t row,
                           const Visit& visit) {
  const std::int32_t own = leaders[row];
  std::int32_t last = -1;
  std::int32_t before_last = -1;
  for (index_t entry = view.starts[row]; entry < view.starts[row + 1]; ++entry) {
    const std::int32_t leader = leaders[view.columns[entry]];
    if (leader < own && leader != last && leader != before_last) {
      visit(leader);
      before_last = last;
      last = leader;
    }
  }
}

Links link_rows(const ThisBackend& backend, const Structure& structure, const Analysis& analysis,
                const Array<std::int32_t, 1>& first_positions) {
  const StructureView view = structure.view();
  const std::uint32_t* rows = analysis.rows.data();
  const std::int32_t* leaders = first_positions.data();
  const index_t cost = 2 * ceil_div<index_t>(view.entries, view.size + 1);
  const auto count = [=] ZONO_ANYWHERE(index_t position) {
    std::uint32_t links = 0;
    each_link(view, leaders, rows[position], [&](std::int32_t) { ++links; });
    return links;
  };
  Links links{static_cast<int>(std::bit_width<std::uint64_t>(view.size)),
              {},
              lay_out(backend, "sparse.count_links", view.size, count, cost)};
  links.keys = backend.allocate<std::uint64_t>(total_of(backend, links.starts));
  const auto write = [=, bits = links.bits, keys = links.keys.data(), starts = links.starts.data()]
      ZONO_ANYWHERE(index_t position) {
        std::uint64_t* key = keys + starts[position];
        each_link(view, leaders, rows[position],
                  [&](std::int32_t leader) { *key++ = position << bits | leader; });
      };
  for_each(backend, "sparse.links", view.size, write, cost);
  sort(backend, links.keys, 2 * links.bits);
  return links;
}

/// A row of a front, as a candidate for the border of the child on one side.
struct Candidate {
  const Front* front;
  int side;
  int row;
};

/// A level's candidates are numbered by front, side and row.
struct Candidates {
  const Front* fronts;
  index_t front_count;
  index_t count;

  ZONO_INLINE Candidate operator[](index_t i) const {
    const auto has_begun = [&](index_t f) { return 2 * index_t{fronts[f].rows_before} <= i; };
    const Front* front = fronts + partition_point(1, front_count, has_begun) - 1;
    const auto offset = static_cast<int>(i - 2 * index_t{front->rows_before});
    const int side = offset < front->rows() ? 0 : 1;
    return {front, side, offset - side * front->rows()};
  }
};

/// For each candidate, how many before it are taken.
Array<std::uint32_t, 1> choose(const ThisBackend& backend, const Candidates& candidates,
                               const Links::View& links) {
  const auto is_taken = [=] ZONO_ANYWHERE(index_t i) {
    const auto [front, side, row] = candidates[i];
    const Node node = front->node;
    return node.has_part(side) &&
           links.reaches(front->position(row), node.part_begin(side), node.part_end(side));
  };
  return lay_out(backend, "sparse.choose", candidates.count, is_taken, 32);
}

/// Where the border of each front's two children starts, and the total.
Array<std::uint32_t, 1> border_starts(const ThisBackend& backend, const Candidates& candidates,
                                      const std::uint32_t* ranks) {
  auto starts = backend.allocate<std::uint32_t>(2 * candidates.front_count + 1);
  const auto pick = [=, out = starts.data()] ZONO_ANYWHERE(index_t i) {
    const Front* front = candidates.fronts + i / 2;
    out[i] = i / 2 == candidates.front_count
                 ? ranks[candidates.count]
                 : ranks[2 * index_t{front->rows_before} + i % 2 * front->rows()];
  };
  for_each(backend, "sparse.border_starts", starts.size(), pick, 16);
  return to_host(backend, starts.data(), starts.size());
}

void write_borders(const ThisBackend& backend, const Candidates& candidates,
                   const std::uint32_t* ranks, std::int32_t* sources, std::int32_t* borders) {
  const auto write = [=] ZONO_ANYWHERE(index_t i) {
    if (ranks[i] == ranks[i + 1]) {
      sources[i] = -1;
      return;
    }
    const Candidate candidate = candidates[i];
    sources[i] = static_cast<std::int32_t>(ranks[i] - ranks[i - candidate.row]);
    borders[ranks[i]] = candidate.front->position(candidate.row);
  };
  for_each(backend, "sparse.borders", candidates.count, write, 16);
}

/// Completes the fronts of one level after the other.
class Descent {
 public:
  Descent(const ThisBackend& backend, const Tree& tree, Links links, Analysis& analysis)
      : backend_(backend),
        tree_(tree),
        links_(std::move(links)),
        analysis_(analysis),
        fronts_(Context(), {std::ssize(tree.nodes)}) {
    fronts_.data()[0] = {};
    fronts_.data()[0].node = tree.nodes[0];
  }

  void visit(index_t depth) {
    const index_t first = tree_.level_starts[depth];
    const auto fronts = fronts_.span().subspan(first, tree_.level_starts[depth + 1] - first);
    Plan& plan = analysis_.plan;
    plan.place(fronts);
    backend_.require_capacity(plan.bytes());
    if (plan.levels.back().rows > kMaxCount) {
      throw MemoryError("this needs more than 2^31 - 1 rows in the fronts of one level");
    }
    plan.schedule(fronts, backend_.workers());

    const bool has_children = depth + 1 < tree_.levels();
    const Candidates candidates{analysis_.fronts.data() + first, std::ssize(fronts),
                                has_children ? 2 * plan.levels.back().rows : 0};
    std::int32_t* sources = new_list(candidates.count);
    for (Front& front : fronts) {
      front.sources = has_children ? sources + 2 * index_t{front.rows_before} : nullptr;
    }
    backend_.copy(fronts.data(), analysis_.fronts.data() + first, fronts.size_bytes());
    if (has_children) {
      find_borders(fronts, candidates, sources);
    }
  }

 private:
  std::int32_t* new_list(index_t size) {
    return analysis_.lists.emplace_back(backend_.allocate<std::int32_t>(size)).data();
  }

  void find_borders(std::span<const Front> parents, const Candidates& candidates,
                    std::int32_t* sources) {
    const auto ranks = choose(backend_, candidates, links_.view());
    const auto found = border_starts(backend_, candidates, ranks.data());
    const std::uint32_t* starts = found.data();
    std::int32_t* borders = new_list(starts[found.size() - 1]);
    write_borders(backend_, candidates, ranks.data(), sources, borders);
    for (index_t i = 0; i < 2 * std::ssize(parents); ++i) {
      const Front& parent = parents[i / 2];
      if (const auto side = static_cast<int>(i % 2); parent.node.has_part(side)) {
        Front& child = fronts_.data()[parent.child(side)];
        child.node = tree_.nodes[parent.child(side)];
        child.border_rows = borders + starts[i];
        child.border = static_cast<std::int32_t>(starts[i + 1] - starts[i]);
      }
    }
  }

  const ThisBackend& backend_;
  const Tree& tree_;
  Links links_;
  Analysis& analysis_;
  Array<Front, 1> fronts_;
};

}  // namespace

template <class AnyBackend>
Analysis analyse(const AnyBackend& backend, const Structure& structure, Ordering ordering) {
  const Tree& tree = ordering.tree;
  Analysis analysis;
  analysis.rows = std::move(ordering.rows);
  analysis.fronts = backend.template allocate<Front>(std::ssize(tree.nodes));
  Links links = link_rows(backend, structure, analysis, index_rows(backend, tree, analysis));
  Descent descent(backend, tree, std::move(links), analysis);
  for (index_t depth = 0; depth < tree.levels(); ++depth) {
    descent.visit(depth);
  }
  analysis.tasks = to_device(backend, std::exchange(analysis.plan.tasks, {}));
  return analysis;
}

ZONO_FOR_THIS_BACKEND(analyse);

}  // namespace zono::sparse
