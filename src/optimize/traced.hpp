#pragma once

// An objective that is a `Model`. The host interprets it, and other devices get it as C text.

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "optimize/compiled/cache.hpp"
#include "optimize/compiled/workers.hpp"
#include "optimize/model/cpu/code.hpp"

namespace zono::optimize {

struct TracedObjective : Program {
  TracedObjective(const Model& model, const Extents& extents);

  Plan plan;
  Code code;

  /// It finds the model's constants behind the numbers of `shared`.
  Objective text;
};

/// Cached in memory.
std::shared_ptr<const TracedObjective> plan_objective(const Model& model, const Extents& extents);

template <Real T>
std::unique_ptr<Workers<T>> interpret(std::shared_ptr<const TracedObjective> objective,
                                      std::vector<T> constants, const Task<T>& task);

/// The workers for any objective. They may change the job's `shared`.
template <class AnyBackend, Real T>
std::unique_ptr<Workers<T>> workers_for(const AnyBackend& backend, const Objective& objective,
                                        Task<T>& task, std::optional<int> opencl_device) {
  if (objective.model.program.empty()) {
    return compile(backend, objective, task, opencl_device);
  }
  const auto traced = plan_objective(objective.model, task.extents);
  const std::vector<T> constants(objective.model.constants.begin(),
                                 objective.model.constants.end());
  if (std::is_same_v<AnyBackend, CpuBackend> && !opencl_device) {
    return interpret(traced, constants, task);
  }
  const index_t shared = task.extents.shared.value_or(0);
  auto joined = backend.template allocate<T>(shared + std::ssize(constants));
  backend.copy(task.job.shared, joined.data(), shared * sizeof(T));
  backend.upload(constants.data(), joined.data() + shared, constants.size() * sizeof(T));
  task.job.shared = joined.data();
  task.shared_and_constants = std::move(joined);
  return compile(backend, traced->text, task, opencl_device);
}

}  // namespace zono::optimize
