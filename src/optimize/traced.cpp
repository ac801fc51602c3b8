#include "optimize/traced.hpp"

#include "optimize/compiled/source.hpp"
#include "optimize/model/printer.hpp"
#include "optimize/model/program.hpp"

namespace zono::optimize {
namespace {

constexpr const char* kObjectiveHead = R"(
#define ZONO_EACH(type, i, size) for (type i = 0; i < (size); ++i)
#define ZONO_SYNC()
#define ZONO_SUM(parts, sums) \
  for (int k = 0; k < (int)(sizeof(sums) / sizeof(real)); ++k) sums[k] = parts[k]
#define ZONO_RESULT(index, value) return value
#define zono_reciprocal(a) (1 / (a))
real objective(const real* parameters, int n, GLOBAL const real* own, GLOBAL const real* shared) {
)";

Plan plan_of(const Model& model, const Extents& extents) {
  Graph graph;
  const Inputs inputs = {.parameters = extents.variables,
                         .constants = std::ssize(model.constants),
                         .data = extents.data,
                         .shared = extents.shared.value_or(0)};
  const Sized result = read_program(graph, model.program, inputs);
  if (result.length != 1) {
    throw_invalid("the objective gives ", result.length, " values for one point");
  }
  return {graph, {result.value}};
}

}  // namespace

TracedObjective::TracedObjective(const Model& model, const Extents& extents)
    : plan(plan_of(model, extents)),
      code(plan),
      text{concatenate(embedded::kSpecial, kObjectiveHead,
                       "GLOBAL const real* constants = shared + ", extents.shared.value_or(0),
                       ";\nreal buffer[", plan.extent(Source::kBuffer) + 1, "];\n", print(plan),
                       "}\n")} {}

std::shared_ptr<const TracedObjective> plan_objective(const Model& model, const Extents& extents) {
  const std::string key =
      concatenate("objective ", extents.variables, ' ', extents.data, ' ',
                  extents.shared.value_or(0), ' ', model.constants.size(), '\n', model.program);
  return std::static_pointer_cast<const TracedObjective>(
      cached_in_memory(key, [&] { return std::make_shared<TracedObjective>(model, extents); }));
}

}  // namespace zono::optimize
