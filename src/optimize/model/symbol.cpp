// The public `Symbol` and `Model`.

#include <map>
#include <utility>

#include "core/runtime/text.hpp"
#include "zono/model.hpp"

namespace zono::optimize {
namespace {

Symbols inputs(const char* name, int count) {
  Symbols symbols;
  for (int place = 0; place < count; ++place) {
    symbols.push_back({name, {}, {place}});
  }
  return symbols;
}

}  // namespace

struct Symbol::Step {
  std::string name;
  Symbols operands{};
  std::vector<index_t> integers{};
  std::vector<double> numbers{};
};

Symbol::Symbol(double number) : Symbol(std::vector{number}) {}

Symbol::Symbol(std::vector<double> numbers)
    : step_(std::make_shared<Step>(Step{.name = "constant", .numbers = std::move(numbers)})) {}

Symbol::Symbol(std::string_view function, Symbols operands, std::vector<index_t> integers)
    : step_(std::make_shared<Step>(
          Step{std::string(function), std::move(operands), std::move(integers)})) {}

Model::Model(int parameters, const std::function<Symbol(const Symbol&, const Symbols&)>& function)
    : Model(1, parameters, [&](const Symbols& x, const Symbols& p) { return function(x[0], p); }) {}

Model::Model(int predictors, int parameters,
             const std::function<Symbol(const Symbols&, const Symbols&)>& function) {
  const Symbol result = function(inputs("predictor", predictors), inputs("parameter", parameters));
  std::map<const Symbol::Step*, std::size_t> lines;
  std::vector<const Symbol::Step*> pending = {result.step_.get()};
  while (!pending.empty()) {
    const Symbol::Step* step = pending.back();
    std::string line = step->name;
    for (const Symbol& operand : step->operands) {
      const auto found = lines.find(operand.step_.get());
      if (found == lines.end()) {
        pending.push_back(operand.step_.get());
        break;
      }
      line += concatenate(' ', found->second);
    }
    if (pending.back() != step) {
      continue;
    }
    line += step->numbers.empty() ? " :"
                                  : concatenate(" : ", constants.size(), ' ', step->numbers.size());
    for (const index_t integer : step->integers) {
      line += concatenate(' ', integer);
    }
    program += line + '\n';
    constants.insert(constants.end(), step->numbers.begin(), step->numbers.end());
    lines.emplace(step, lines.size());
    pending.pop_back();
  }
}

}  // namespace zono::optimize
