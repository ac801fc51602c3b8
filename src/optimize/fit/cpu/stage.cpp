// Fits on the host. The interpreter evaluates a curve in each lane, and a lane whose curve has
// finished takes the next.

#include <math.h>  // NOLINT(modernize-deprecated-headers): the solver calls these without std::.

#include <algorithm>
#include <atomic>
#include <type_traits>
#include <vector>

#include "optimize/fit/plans.hpp"
#include "optimize/model/cpu/interpreter.hpp"

namespace zono::optimize {
namespace {

template <Real T>
T zono_inverse(T a) {
  return 1 / a;
}

template <Real T>
T zono_root(T a) {
  return sqrt(a);
}

unsigned zono_add(unsigned* counter, unsigned amount) {  // NOLINT(readability-non-const-parameter)
  return std::atomic_ref(*counter).fetch_add(amount, std::memory_order_relaxed);
}

#define ZONO_FUNCTION inline
#define ZONO_BULKY
#define ZONO_UNROLLED
#define ZONO_UNROLLED_IF_FEW
#define ZONO_UNROLLED_IN_FACTOR ZONO_UNROLLED

template <class real, class Stored, int kSize>
class LevenbergMarquardt {
  // clang-format off
#include "optimize/fit/solver/state.h"
#include "optimize/fit/solver/judgement.h"
#include "optimize/fit/solver/step.h"
#include "optimize/fit/solver/conclusion.h"
  // clang-format on
};

#undef ZONO_FUNCTION
#undef ZONO_BULKY
#undef ZONO_UNROLLED
#undef ZONO_UNROLLED_IF_FEW
#undef ZONO_UNROLLED_IN_FACTOR

template <Real T, Real Stored>
Interpreter<T> interpreter_for(const CpuBackend& cpu, const FitPlan& plan,
                               const Samples<Stored>& samples, bool flushes) {
  Interpreter<T> interpreter(cpu, plan.code, flushes);
  interpreter.load(0, Source::kConstants, samples.constants);
  interpreter.load(0, Source::kShared, samples.shared);
  return interpreter;
}

template <Real T, Real Stored>
void load_curve(Interpreter<T>& interpreter, int row, const Samples<Stored>& samples,
                index_t curve) {
  interpreter.load(row, Source::kOwn, samples.own.row(curve));
  interpreter.load(row, Source::kKnown, samples.known.row(curve));
  interpreter.load(row, Source::kY, samples.y.row(curve));
  interpreter.load(row, Source::kSigma, samples.sigma.row(curve));
}

/// Calls `body(begin, end)` for ranges of curves. The loops of a few long curves use all cores by
/// themselves.
template <class Body>
void share_out(const CpuBackend& cpu, const FitPlan& plan, index_t count, const Body& body) {
  constexpr index_t kMostSamples = 1 << 17;
  const index_t tasks = 4 * num_threads();
  if (plan.samples > 2 * Interpreter<float>::kTaskEntries && count < tasks) {
    body(0, count);
    return;
  }
  const index_t least = plan.samples <= 256 ? 16 : 1;
  cpu.parallel_for(count, std::max(std::min(count / tasks, kMostSamples / plan.samples), least),
                   body);
}

template <Real T, Real Stored, int kSize>
void fit_range(const CpuBackend& cpu, const FitPlan& plan, const FitJob<Stored>& job, index_t next,
               index_t end) {
  auto interpreter = interpreter_for<T>(cpu, plan, job.samples, job.stage == kFastStage);
  const int rows = static_cast<int>(std::min<index_t>(interpreter.rows(), end - next));
  auto solvers = cpu.allocate<LevenbergMarquardt<T, Stored, kSize>>(rows);
  std::vector<char> is_busy(rows);
  while (true) {
    int live = 0;
    for (int row = 0; row < rows; ++row) {
      auto& solver = solvers.data()[row];
      if (is_busy[row] == 0 && next < end) {
        solver.begin(job, job.curves == nullptr ? static_cast<unsigned>(next) : job.curves[next]);
        load_curve(interpreter, row, job.samples, solver.curve());
        is_busy[row] = 1;
        ++next;
      }
      if (is_busy[row] != 0) {
        interpreter.load(row, Source::kParameters, solver.trial);
        live = row + 1;
      }
    }
    if (live == 0) {
      return;
    }
    interpreter.run(live);
    for (int row = 0; row < live; ++row) {
      if (is_busy[row] != 0) {
        interpreter.read(row, solvers.data()[row].totals);
        is_busy[row] = solvers.data()[row].advance(job);
      }
    }
    cpu.poll();
  }
}

/// With few parameters the solver takes as long as the model, unless its loops are unrolled.
template <Real T>
auto solver_for(const FitJob<T>& job) {
  if (job.stage == kWideStage) {
    return fit_range<double, T, 0>;
  }
  switch (job.n) {
    case 2:
      return fit_range<T, T, 2>;
    case 3:
      return fit_range<T, T, 3>;
    case 4:
      return fit_range<T, T, 4>;
    case 5:
      return fit_range<T, T, 5>;
    default:
      return fit_range<T, T, 0>;
  }
}

}  // namespace

template <Real T>
Handed run_stage(const CpuBackend& cpu, const FitPlan& plan, const FitJob<T>& job) {
  share_out(cpu, plan, job.count,
            [&](index_t begin, index_t end) { solver_for(job)(cpu, plan, job, begin, end); });
  return {job.counters[kCarefulCounter], job.counters[kWideCounter]};
}

template <Real T>
void evaluate(const CpuBackend& cpu, const FitPlan& plan, const EvaluationJob<T>& job) {
  const index_t results = std::ssize(plan.plan.results);
  const index_t length = plan.plan.array_length;
  share_out(cpu, plan, job.count, [&](index_t begin, index_t end) {
    auto interpreter = interpreter_for<double>(cpu, plan, job.samples, false);
    for (index_t first = begin; first < end; first += interpreter.rows()) {
      const int live = static_cast<int>(std::min<index_t>(interpreter.rows(), end - first));
      for (int row = 0; row < live; ++row) {
        load_curve(interpreter, row, job.samples, first + row);
        interpreter.load(row, Source::kParameters, job.parameters.row(first + row));
      }
      interpreter.run(live);
      for (int row = 0; row < live; ++row) {
        interpreter.read(row, job.results + (first + row) * results);
        for (index_t i = 0; i < length; ++i) {
          job.output[(first + row) * length + i] = static_cast<T>(interpreter.output(row, i));
        }
      }
    }
  });
}

template Handed run_stage(const CpuBackend&, const FitPlan&, const FitJob<float>&);
template Handed run_stage(const CpuBackend&, const FitPlan&, const FitJob<double>&);
template void evaluate(const CpuBackend&, const FitPlan&, const EvaluationJob<float>&);
template void evaluate(const CpuBackend&, const FitPlan&, const EvaluationJob<double>&);

}  // namespace zono::optimize
