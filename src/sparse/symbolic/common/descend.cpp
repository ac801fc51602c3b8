// The fronts of a grid's dissection, from the root down. A child's border consists of those rows of
// its parent's front that have an entry in the child's subtree.

#include <utility>

#include "core/math/integers.hpp"
#include "core/math/search.hpp"
#include "core/parallel/select.hpp"
#include "sparse/loops.hpp"
#include "sparse/symbolic/symbolic.hpp"
#include "zono/errors.hpp"

namespace zono::sparse {
namespace {

/// Fills in the positions and owners. Returns, for each row, the first position of its front.
Array<std::int32_t, 1> index_rows(const ThisBackend& backend, const Array<Node, 1>& nodes,
                                  Symbolic& symbolic) {
  symbolic.positions = backend.allocate<std::int32_t>(symbolic.size());
  symbolic.owners = backend.allocate<std::int32_t>(symbolic.size());
  auto leaders = backend.allocate<std::int32_t>(symbolic.size());
  const auto fill = [all = nodes.data(), rows = symbolic.rows.data(), leader = leaders.data(),
                     positions = symbolic.positions.data(), owners = symbolic.owners.data()]
      ZONO_ANYWHERE(const Team& team, index_t, index_t i) {
        const Node node = all[i];
        for (int position = node.first_pivot + team.rank(); position < node.end;
             position += team.size()) {
          positions[rows[position]] = position;
          owners[position] = ~static_cast<std::int32_t>(i);
          leader[rows[position]] = node.first_pivot;
        }
      };
  for_each_team(backend, "sparse.owners", 1, nodes.size(), team_bits(16), fill, 100);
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

/// Entries are taken in runs, since a row may be dense.
constexpr index_t kRun = kThisIsGpu ? 16 : 256;

/// Calls `visit(row, leader)` for the links in a run. Some may come twice.
template <class Visit>
ZONO_INLINE void each_link(const StructureView& view, const std::int32_t* leaders, index_t run,
                           const Visit& visit) {
  const index_t end = std::min((run + 1) * kRun, view.entries);
  for (index_t entry = run * kRun; entry < end;) {
    const std::int32_t row = view.rows[entry];
    const std::int32_t own = leaders[row];
    std::int32_t last = -1;
    std::int32_t before_last = -1;
    for (const index_t stop = std::min<index_t>(view.starts[row + 1], end); entry < stop; ++entry) {
      const std::int32_t leader = leaders[view.columns[entry]];
      if (leader < own && leader != last && leader != before_last) {
        visit(row, leader);
        before_last = last;
        last = leader;
      }
    }
  }
}

Links link_rows(const ThisBackend& backend, const Symbolic& symbolic,
                const Array<std::int32_t, 1>& first_positions) {
  const StructureView view = symbolic.structure->view();
  const std::int32_t* leaders = first_positions.data();
  const index_t runs = ceil_div(view.entries, kRun);
  const auto count = [=] ZONO_ANYWHERE(index_t run) {
    std::uint32_t links = 0;
    each_link(view, leaders, run, [&](std::int32_t, std::int32_t) { ++links; });
    return links;
  };
  const auto of_runs = lay_out(backend, "sparse.count_links", runs, count, 2 * kRun);
  const int bits = bit_width(view.size);
  auto keys = backend.allocate<std::uint64_t>(total_of(backend, of_runs));
  const auto write = [=, all = keys.data(), starts = of_runs.data(),
                      positions = symbolic.positions.data()] ZONO_ANYWHERE(index_t run) {
    std::uint64_t* key = all + starts[run];
    each_link(view, leaders, run, [&](std::int32_t row, std::int32_t leader) {
      *key++ = index_t{positions[row]} << bits | leader;
    });
  };
  for_each(backend, "sparse.links", runs, write, 2 * kRun);
  sort(backend, keys, 2 * bits);
  const auto position = [=, all = keys.data()] ZONO_ANYWHERE(index_t i) { return all[i] >> bits; };
  auto starts = segment_starts(backend, "sparse.link_starts", keys.size(), view.size, position);
  return {bits, std::move(keys), std::move(starts)};
}

/// A row of a front, as a candidate for the border of one child.
struct Candidate {
  index_t front;
  int child;
  int row;
};

/// A level's candidates are numbered by front, child and row, as their `sources` lie.
struct Candidates {
  const Front* fronts;
  const Node* nodes;
  index_t front_count;
  index_t count;
  std::int32_t* sources;

  ZONO_INLINE index_t first_of(index_t front, int child) const {
    return fronts[front].sources_of(child) - sources;
  }

  ZONO_INLINE Candidate operator[](index_t i) const {
    const auto has_begun = [&](index_t f) { return fronts[f].sources <= sources + i; };
    const index_t front = partition_point(1, front_count, has_begun) - 1;
    const auto offset = static_cast<int>(i - first_of(front, 0));
    const int child = offset < fronts[front].rows() ? 0 : 1;
    return {front, child, offset - child * fronts[front].rows()};
  }
};

/// For each candidate, how many before it are taken.
Array<std::uint32_t, 1> choose(const ThisBackend& backend, const Candidates& candidates,
                               const Links::View& links) {
  const auto is_taken = [=] ZONO_ANYWHERE(index_t i) {
    const auto [front, child, row] = candidates[i];
    const Node node = candidates.nodes[front];
    const int side = node.has_part(0) ? child : 1;
    return links.reaches(candidates.fronts[front].position(row), node.part_begin(side),
                         node.part_end(side));
  };
  return lay_out(backend, "sparse.choose", candidates.count, is_taken, 32);
}

/// Where the border of each child starts, and the total.
Array<std::uint32_t, 1> border_starts(const ThisBackend& backend, const Candidates& candidates,
                                      const std::uint32_t* ranks, index_t first, index_t children) {
  auto starts = backend.allocate<std::uint32_t>(children + 1);
  const auto pick = [=, out = starts.data()] ZONO_ANYWHERE(index_t i) {
    // A front's end is the start of the next child, or the total.
    const Front& front = candidates.fronts[i];
    for (int child = 0; child < front.children + (i + 1 == candidates.front_count ? 1 : 0);
         ++child) {
      out[front.first_child + child - first] = ranks[candidates.first_of(i, child)];
    }
  };
  for_each(backend, "sparse.border_starts", candidates.front_count, pick, 16);
  return to_host(backend, starts.data(), starts.size());
}

void write_borders(const ThisBackend& backend, const Candidates& candidates,
                   const std::uint32_t* ranks, std::int32_t* borders) {
  const auto write = [=] ZONO_ANYWHERE(index_t i) {
    if (ranks[i] == ranks[i + 1]) {
      candidates.sources[i] = -1;
      return;
    }
    const Candidate candidate = candidates[i];
    candidates.sources[i] = static_cast<std::int32_t>(ranks[i] - ranks[i - candidate.row]);
    borders[ranks[i]] = candidates.fronts[candidate.front].position(candidate.row);
  };
  for_each(backend, "sparse.borders", candidates.count, write, 16);
}

/// Completes the fronts of one level after the other.
class Descent {
 public:
  Descent(const ThisBackend& backend, const Tree& tree, Symbolic& symbolic)
      : backend_(backend),
        tree_(tree),
        symbolic_(symbolic),
        nodes_(to_device(backend, tree.nodes)),
        links_(link_rows(backend, symbolic, index_rows(backend, nodes_, symbolic))),
        fronts_(Context(), {nodes_.size()}) {
    fronts_.data()[0] = front_of(0, -1);
  }

  void visit(index_t depth) {
    const index_t first = tree_.level_starts[depth];
    const index_t end = tree_.level_starts[depth + 1];
    const auto fronts = fronts_.span().subspan(first, end - first);
    index_t count = 0;
    for (auto child = static_cast<std::int32_t>(end); Front & front : fronts) {
      front.first_child = std::exchange(child, child + front.children);
      count += index_t{front.children} * front.rows();
    }
    if (count > kMaxCount) {
      throw MemoryError("this needs more than 2^31 - 1 rows in the fronts of one level");
    }
    std::int32_t* const sources = new_list(count);
    for (const std::int32_t* next = sources; Front & front : fronts) {
      front.sources = std::exchange(next, next + index_t{front.children} * front.rows());
    }
    symbolic_.plan.add_level(fronts, backend_.workers());
    Front* const on_device = symbolic_.fronts.data() + first;
    backend_.copy(fronts.data(), on_device, fronts.size_bytes());
    if (depth + 1 < tree_.levels()) {
      find_borders(depth, {on_device, nodes_.data() + first, end - first, count, sources});
    }
  }

 private:
  Front front_of(index_t index, index_t parent) const {
    const Node& node = tree_.nodes[index];
    return {.first_pivot = node.first_pivot,
            .pivots = node.pivots(),
            .parent = static_cast<std::int32_t>(parent),
            .children = node.parts()};
  }

  std::int32_t* new_list(index_t size) {
    return symbolic_.lists.emplace_back(backend_.allocate<std::int32_t>(size)).data();
  }

  void find_borders(index_t depth, const Candidates& candidates) {
    const index_t first = tree_.level_starts[depth + 1];
    const index_t children = tree_.level_starts[depth + 2] - first;
    const auto ranks = choose(backend_, candidates, links_.view());
    const auto found = border_starts(backend_, candidates, ranks.data(), first, children);
    const std::uint32_t* starts = found.data();
    std::int32_t* borders = new_list(starts[children]);
    write_borders(backend_, candidates, ranks.data(), borders);
    for (index_t parent = tree_.level_starts[depth], i = 0; parent < first; ++parent) {
      for (const index_t end = i + tree_.nodes[parent].parts(); i < end; ++i) {
        Front& child = fronts_.data()[first + i] = front_of(first + i, parent);
        child.border_rows = borders + starts[i];
        child.border = static_cast<std::int32_t>(starts[i + 1] - starts[i]);
      }
    }
  }

  const ThisBackend& backend_;
  const Tree& tree_;
  Symbolic& symbolic_;
  Array<Node, 1> nodes_;
  Links links_;
  Array<Front, 1> fronts_;
};

}  // namespace

template <class AnyBackend>
Symbolic analyse_grid(const AnyBackend& backend, std::shared_ptr<const Structure> structure,
                      GridOrder order) {
  Symbolic symbolic;
  symbolic.structure = std::move(structure);
  symbolic.rows = std::move(order.rows);
  symbolic.fronts = backend.template allocate<Front>(std::ssize(order.tree.nodes));
  Descent descent(backend, order.tree, symbolic);
  for (index_t depth = 0; depth < order.tree.levels(); ++depth) {
    descent.visit(depth);
  }
  complete(backend, symbolic);
  return symbolic;
}

ZONO_FOR_THIS_BACKEND(analyse_grid);

}  // namespace zono::sparse
