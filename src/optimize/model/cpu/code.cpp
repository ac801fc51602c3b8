#include "optimize/model/cpu/code.hpp"

#include <algorithm>
#include <map>
#include <span>

namespace zono::optimize {
namespace {

/// Those that it takes from registers.
std::span<const int> direct_operands(const Node& node) {
  return node.is_in_memory() ? std::span<const int>()
                             : std::span(node.operands).subspan(node.gathered_operands());
}

Instruction instruction_for(const Plan& plan, int id, const std::vector<Register>& registers) {
  const Node& node = plan.nodes[id];
  Instruction instruction = {&node, registers[id]};
  std::ranges::transform(direct_operands(node), instruction.in.begin(),
                         [&](int operand) { return registers[operand]; });
  instruction.places[0] = plan.places[id];
  for (int k = 0; !node.is_in_memory() && k < node.gathered_operands(); ++k) {
    instruction.places[k] = plan.places[node.operands[k]];
  }
  return instruction;
}

/// A tile is used again once its array is dead, so that all stay in the nearest cache.
Code::Pass pass_for(Code& code, const Loop& loop) {
  const Plan& plan = code.plan;
  std::vector<int> order = loop.body;
  order.insert(order.end(), loop.sums.begin(), loop.sums.end());
  std::map<int, int> uses;
  for (const int id : order) {
    std::ranges::for_each(direct_operands(plan.nodes[id]), [&](int operand) { ++uses[operand]; });
  }
  for (const Loop::Store& store : loop.stores) {
    ++uses[store.node];
  }

  Code::Pass pass = {&loop};
  std::vector<Register>& registers = code.registers;
  std::vector<int> idle;
  int end = code.scalar_vectors;
  for (const int id : order) {
    if (plan.nodes[id].size > 1) {
      if (idle.empty()) {
        idle.push_back(end);
        end += kTile;
      }
      registers[id] = {idle.back(), 1};
      idle.pop_back();
    }
    pass.instructions.push_back(instruction_for(plan, id, registers));
    for (const int operand : direct_operands(plan.nodes[id])) {
      if (--uses[operand] == 0 && registers[operand].step == 1) {
        idle.push_back(registers[operand].offset);
      }
    }
  }
  for (const Loop::Store& store : loop.stores) {
    pass.stored.push_back(registers[store.node]);
  }
  code.vectors = std::max(code.vectors, end);
  return pass;
}

}  // namespace

Code::Code(const Plan& plan) : plan(plan), registers(plan.nodes.size()) {
  const auto reserve = [&](int id) { registers[id] = {scalar_vectors++, 0}; };
  for (const Phase& phase : plan.phases) {
    std::ranges::for_each(phase.scalars, reserve);
    for (const Loop& loop : phase.loops) {
      std::ranges::for_each(loop.sums, reserve);
    }
  }
  vectors = scalar_vectors;
  for (const Phase& phase : plan.phases) {
    Step& step = steps.emplace_back();
    for (const int id : phase.scalars) {
      step.scalars.push_back(instruction_for(plan, id, registers));
    }
    for (const Loop& loop : phase.loops) {
      step.passes.push_back(pass_for(*this, loop));
    }
  }
}

}  // namespace zono::optimize
