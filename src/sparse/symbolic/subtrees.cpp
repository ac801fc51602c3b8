// The host takes small supernodes depth first, a few subtrees to a task, so that what a supernode
// changes is mostly in the cache. A level is then a stage of such tasks.

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/runtime/pooled.hpp"
#include "sparse/symbolic/symbolic.hpp"

namespace zono::sparse {
namespace {

/// In rows of borders, with a few more for each supernode.
constexpr std::uint32_t kWorkPerTask = 1 << 14;
constexpr std::uint32_t kWorkPerSupernode = 12;

struct Branch {
  std::uint32_t parent = kNothing;
  std::uint32_t stage = 0;

  /// Of its subtree within its stage; at first, the work of its children in the latest stage.
  std::uint32_t work = 0;
  std::uint32_t size = 0;

  std::uint32_t own_work = kWorkPerSupernode;

  /// Its new number, and the end of the range that is left for its children.
  std::uint32_t number = 0;
  std::uint32_t end = 0;
};

/// The first rank of each supernode, and their end.
std::vector<std::uint32_t> first_ranks_of(const Supernodes& supernodes) {
  std::vector<std::uint32_t> firsts(supernodes.singles);
  std::iota(firsts.begin(), firsts.end(), 0);
  firsts.insert(firsts.end(), supernodes.first_ranks.begin(), supernodes.first_ranks.end());
  firsts.push_back(supernodes.order.size());
  return firsts;
}

PooledVector<Branch> find_parents(const CpuBackend& cpu, Supernodes& supernodes,
                                  const std::vector<std::uint32_t>& firsts) {
  struct Owner {
    std::uint32_t node;
    std::uint32_t weight;
  };
  auto owners = cpu.allocate<Owner>(supernodes.order.size());
  for_each(cpu, "sparse.vertex_owners", std::ssize(firsts) - 1, [&](index_t node) {
    for (index_t rank = firsts[node]; rank < firsts[node + 1]; ++rank) {
      const std::uint32_t vertex = supernodes.order.data()[rank];
      owners.data()[vertex] = {static_cast<std::uint32_t>(node),
                               supernodes.grouping.weights.data()[vertex]};
    }
  });
  PooledVector<Branch> branches(supernodes.level_starts.back());
  for (auto& keys : supernodes.borders) {
    for (const std::uint64_t key : keys.span()) {
      if (key >> 32 < branches.size()) {
        const Owner owner = owners.data()[static_cast<std::uint32_t>(key)];
        Branch& branch = branches[key >> 32];
        branch.parent = std::min(branch.parent, owner.node);
        branch.own_work += std::min(owner.weight, kWorkPerTask);
      }
    }
  }
  return branches;
}

/// A supernode stays in its children's latest stage while its subtree there is one task's work.
/// Returns where each stage starts.
std::vector<index_t> assign_stages(PooledVector<Branch>& branches) {
  std::vector<index_t> starts = {0};
  for (Branch& branch : branches) {
    if (branch.work > kWorkPerTask) {
      ++branch.stage;
      branch.work = branch.size = 0;
    }
    branch.work += std::min(branch.own_work, kWorkPerTask);
    ++branch.size;
    starts.resize(std::max<std::size_t>(starts.size(), branch.stage + 2));
    ++starts[branch.stage + 1];
    if (branch.parent >= branches.size()) {
      continue;
    }
    Branch& parent = branches[branch.parent];
    if (parent.stage < branch.stage) {
      parent.stage = branch.stage;
      parent.work = parent.size = 0;
    }
    if (parent.stage == branch.stage) {
      parent.work = std::min(parent.work + branch.work, kWorkPerTask + 1);
      parent.size += branch.size;
    }
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

/// Numbers each stage in postorder, from its end. Returns where the tasks start.
std::vector<std::uint32_t> number(PooledVector<Branch>& branches,
                                  const std::vector<index_t>& stages) {
  std::vector<std::uint32_t> starts(stages.begin(), stages.end());
  std::vector<std::uint32_t> ends(stages.begin() + 1, stages.end());
  std::vector<std::uint32_t> work(ends.size());
  for (index_t node = std::ssize(branches) - 1; node >= 0; --node) {
    Branch& branch = branches[node];
    const bool is_root =
        branch.parent >= branches.size() || branches[branch.parent].stage != branch.stage;
    std::uint32_t& end = is_root ? ends[branch.stage] : branches[branch.parent].end;
    branch.end = branch.number = end - 1;
    end -= branch.size;
    work[branch.stage] += is_root ? branch.work : 0;
    if (work[branch.stage] > kWorkPerTask) {
      starts.push_back(end);
      work[branch.stage] = 0;
    }
  }
  std::ranges::sort(starts);
  starts.erase(std::ranges::unique(starts).begin(), starts.end());
  return starts;
}

}  // namespace

void group_into_subtrees(const CpuBackend& cpu, Supernodes& supernodes) {
  const std::vector<std::uint32_t> firsts = first_ranks_of(supernodes);
  PooledVector<Branch> branches = find_parents(cpu, supernodes, firsts);
  supernodes.level_starts = assign_stages(branches);
  supernodes.task_starts = number(branches, supernodes.level_starts);

  const index_t count = std::ssize(firsts) - 1;
  const auto number_of = [&](index_t node) -> index_t {
    return node < std::ssize(branches) ? branches[node].number : node;
  };
  std::vector<std::uint32_t>& ranks = supernodes.first_ranks;
  ranks.resize(count);
  for_each(cpu, "sparse.subtree_sizes", count,
           [&](index_t node) { ranks[number_of(node)] = firsts[node + 1] - firsts[node]; });
  std::exclusive_scan(ranks.begin(), ranks.end(), ranks.begin(), 0U);
  auto order = cpu.allocate<std::uint32_t>(supernodes.order.size());
  for_each(cpu, "sparse.subtree_order", count, [&](index_t node) {
    for (index_t i = 0; i < firsts[node + 1] - firsts[node]; ++i) {
      order.data()[ranks[number_of(node)] + i] = supernodes.order.data()[firsts[node] + i];
    }
  });
  supernodes.order = std::move(order);
  supernodes.singles = 0;
  for (auto& keys : supernodes.borders) {
    for_each(cpu, "sparse.subtree_borders", keys.size(), [&](index_t i) {
      std::uint64_t& key = keys.data()[i];
      key = border_key(number_of(static_cast<index_t>(key >> 32)), static_cast<std::uint32_t>(key));
    });
  }
}

}  // namespace zono::sparse
