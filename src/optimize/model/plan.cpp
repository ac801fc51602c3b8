#include "optimize/model/plan.hpp"

#include <algorithm>
#include <set>

namespace zono::optimize {
namespace {

Loop& loop_for(Phase& phase, index_t size) {
  const auto found = std::ranges::find_if(phase.loops, [&](const Loop& loop) {
    return loop.size == size && loop.sums.size() < Loop::kMostSums;
  });
  return found == phase.loops.end() ? phase.loops.emplace_back(Loop{size}) : *found;
}

void fill_body(const std::vector<Node>& nodes, Loop& loop) {
  std::vector<int> wanted;
  wanted.reserve(loop.stores.size() + 2 * loop.sums.size());
  for (const Loop::Store& store : loop.stores) {
    wanted.push_back(store.node);
  }
  for (const int sum : loop.sums) {
    wanted.insert(wanted.end(), nodes[sum].operands.begin(), nodes[sum].operands.end());
  }
  std::set<int> body;
  while (!wanted.empty()) {
    const int id = wanted.back();
    const Node& node = nodes[id];
    wanted.pop_back();
    if (node.size > 1 && body.insert(id).second && !node.is_in_memory()) {
      wanted.insert(wanted.end(), node.operands.begin() + node.gathered_operands(),
                    node.operands.end());
    }
  }
  loop.body.assign(body.begin(), body.end());
}

void place(Plan& plan, int id) {
  const Node& node = plan.nodes[id];
  Place& place = plan.places[id];
  place = node.op == Op::kLoad
              ? Place{static_cast<Source>(node.integers[0]), node.integers[1], node.size}
              : Place{Source::kBuffer, plan.extent(Source::kBuffer), node.size};
  index_t& extent = plan.extents[static_cast<int>(place.source)];
  extent = std::max(extent, place.offset + place.size);
}

/// Gives the node's work to a phase. Returns whether its value must wait for the next.
bool assign(Plan& plan, int id, Phase& phase) {
  const Node& node = plan.nodes[id];
  if (node.op == Op::kBuffer) {
    index_t offset = plan.places[id].offset;
    for (std::size_t piece = 0; piece < node.operands.size(); ++piece) {
      loop_for(phase, node.integers[piece]).stores.push_back({node.operands[piece], offset});
      offset += node.integers[piece];
    }
  } else if (node.op == Op::kScan) {
    phase.scans.push_back(id);
  } else if (node.op == Op::kSum) {
    loop_for(phase, node.integers[0]).sums.push_back(id);
  } else {
    return false;
  }
  return true;
}

}  // namespace

Plan::Plan(const Graph& graph, const std::vector<Value>& results, std::optional<Value> array,
           index_t length)
    : phases(1), array_length(length), places(graph.size()) {
  std::vector<Value> wanted = results;
  if (array) {
    wanted.push_back(*array);
  }
  const std::vector<bool> is_needed = graph.needed_by(wanted);
  std::vector<std::size_t> ready(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = nodes.emplace_back(graph[id]);
    if (!is_needed[id]) {
      continue;
    }
    for (const int operand : node.operands) {
      ready[id] = std::max(ready[id], ready[operand]);
    }
    if (node.is_in_memory()) {
      place(*this, id);
    }
    ready[id] += assign(*this, id, phases[ready[id]]) ? 1 : 0;
    phases.resize(std::max(phases.size(), ready[id] + 1));
    if (node.size == 1 && node.op != Op::kSum) {
      phases[ready[id]].scalars.push_back(id);
    }
    gathers = gathers || (node.size > 1 && node.gathered_operands() > 0);
  }
  if (array) {
    loop_for(phases.back(), length).stores.push_back({array->id, std::nullopt});
  }
  for (Phase& phase : phases) {
    for (Loop& loop : phase.loops) {
      fill_body(nodes, loop);
    }
  }
  for (const Value result : results) {
    this->results.push_back(result.id);
  }
}

}  // namespace zono::optimize
