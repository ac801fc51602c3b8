#include "optimize/traced.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "optimize/compiled/source.hpp"
#include "optimize/model/cpu/interpreter.hpp"
#include "optimize/model/printer.hpp"
#include "optimize/model/program.hpp"
#include "optimize/stepper.hpp"

namespace zono::optimize {
namespace {

constexpr const char* kObjectiveHead = R"(
#define ZONO_EACH(type, i, size) for (type i = 0; i < (size); ++i)
#define ZONO_SYNC()
#define ZONO_SUM(sums)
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

/// Drives the solver that serves callables, for a block of problems on each thread.
template <Real T>
class InterpretedWorkers : public Workers<T> {
 public:
  using Counters = typename Workers<T>::Counters;

  InterpretedWorkers(std::shared_ptr<const TracedObjective> objective, std::vector<T> constants,
                     const Task<T>& task)
      : objective_(std::move(objective)),
        constants_(std::move(constants)),
        block_size_(std::clamp<index_t>(task.extents.problems / 4 / num_threads(), 1,
                                        ceil_div<index_t>(512, task.extents.variables))) {
    this->plan(task.job.settings, 1, 1);
    if (task.job.settings.pause_at < std::numeric_limits<index_t>::max()) {
      paused_.resize(ceil_div(task.extents.problems, block_size_));
    }
  }

 protected:
  Counters launch(const Backend& backend, Job<T>& job) override {
    const auto& cpu = static_cast<const CpuBackend&>(backend);
    cpu.parallel_for(job.settings.problems, block_size_, [&](index_t begin, index_t end) {
      Stepper<T> fresh;
      run(cpu, part_of(job, begin, end), paused_.empty() ? fresh : paused_[begin / block_size_]);
    });
    Counters counters{};
    for (const Stepper<T>& stepper : paused_) {
      counters[Solver<T>::ZONO_PAUSED_SLOTS] += stepper.unfinished.size();
    }
    return counters;
  }

 private:
  static Job<T> part_of(Job<T> job, index_t begin, index_t end) {
    job.settings.problems = static_cast<unsigned>(end - begin);
    job.starts += begin * job.settings.start_stride;
    job.data += begin * job.settings.data_stride;
    job.lower += begin * job.settings.bounds_stride;
    job.upper += begin * job.settings.bounds_stride;
    job.x += begin * job.settings.n;
    job.fun += begin;
    job.nit += begin;
    job.nfev += begin;
    job.status += begin;
    return job;
  }

  void run(const CpuBackend& cpu, const Job<T>& job, Stepper<T>& stepper) const {
    const int n = job.settings.n;
    Interpreter<T> interpreter(cpu, objective_->code, false);
    interpreter.load(0, Source::kConstants, constants_.data());
    interpreter.load(0, Source::kShared, job.shared);
    if (job.settings.is_resumed == 0) {
      begin_all(cpu, job, stepper);
    }
    for (list_wanted(cpu, job, stepper); stepper.rows.size() > 0; list_wanted(cpu, job, stepper)) {
      const index_t count = stepper.rows.size();
      auto points = cpu.allocate<T>(count * (n + 1));
      T* values = points.data() + count * n;
      write_points<CpuBackend, T>(cpu, job, stepper, points.data(), nullptr, 0);
      for (index_t first = 0; first < count; first += interpreter.rows()) {
        const int live = static_cast<int>(std::min<index_t>(interpreter.rows(), count - first));
        for (int row = 0; row < live; ++row) {
          const index_t problem = stepper.rows.data()[first + row].problem;
          interpreter.load(row, Source::kParameters, points.data() + (first + row) * n);
          interpreter.load(row, Source::kOwn, job.data + problem * job.settings.data_stride);
        }
        interpreter.run(live);
        for (int row = 0; row < live; ++row) {
          interpreter.read(row, values + first + row);
        }
      }
      take_values(cpu, job, stepper, values);
      cpu.poll();
    }
  }

  std::shared_ptr<const TracedObjective> objective_;
  std::vector<T> constants_;
  index_t block_size_;

  /// One for each block, if problems can pause.
  std::vector<Stepper<T>> paused_;
};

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

template <Real T>
std::unique_ptr<Workers<T>> interpret(std::shared_ptr<const TracedObjective> objective,
                                      std::vector<T> constants, const Task<T>& task) {
  return std::make_unique<InterpretedWorkers<T>>(std::move(objective), std::move(constants), task);
}

template decltype(interpret<float>) interpret<float>;
template decltype(interpret<double>) interpret<double>;

}  // namespace zono::optimize
