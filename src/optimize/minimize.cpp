// The public `minimize`.

#include "optimize/task.hpp"
#include "optimize/traced.hpp"

namespace zono::optimize {
namespace {

bool is_stepwise(const Watch& watch) { return watch.history || watch.callback; }

/// `drive()` goes on until all problems have finished or paused.
template <Real T, class Drive>
History<T> follow(const Context& context, Search<T>& search, const Result<T>& result,
                  const Watch& watch, const Drive& drive) {
  bool is_start = true;
  do {
    drive();
    if (watch.history) {
      search.record(context);
    }
    if (watch.callback && !is_start) {
      search.read(context, result);
      if (watch.callback()) {
        break;
      }
    }
    is_start = false;
  } while (search.resume());
  search.read(context, result);
  return watch.history ? search.history(context) : History<T>();
}

}  // namespace

template <Real T>
History<T> minimize(const Context& context, const Objective& objective, const Problems<T>& problems,
                    const Result<T>& result, const Options& options, const Watch& watch) {
  if (is_stepwise(watch)) {
    Search<T> search(context, problems, options, true);
    return follow(context, search, result, watch, [&] { search.run(context, objective); });
  }
  Task<T> task(problems, options);
  run_call(context, {"minimize", Needs::kWaits}, [&](auto& call) {
    task.read_inputs(call, problems);
    task.job = task.outputs(call, result);
    const auto& backend = call.backend();
    Restarts<T> restarts = task.restarts(backend, options.starts);
    workers_for(backend, objective, task, options.opencl_device)->work(backend, task.job);
    while (restarts.next(backend)) {
      task.restart(restarts);
      workers_for(backend, objective, task, options.opencl_device)->work(backend, task.job);
    }
  });
  return {};
}

template <Real T>
History<T> minimize(const Context& context, const Callable<T>& objective,
                    const Problems<T>& problems, const Result<T>& result, const Options& options,
                    const Watch& watch) {
  const Extents extents(problems, options);
  Search<T> search(context, problems, options, is_stepwise(watch));
  return follow(context, search, result, watch, [&] {
    while (const index_t rows = search.ask(context)) {
      Array<T, 2> x(context, {rows, extents.variables});
      Array<T, 2> data(context, {rows, extents.data});
      Array<T, 1> values(context, {rows});
      search.points(context, {x.data(), extents.of_points({rows})}, data.view());
      objective(x.view(), data.view(), values.view());
      search.tell(context, values.view());
    }
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE(T, AnyObjective)                                               \
  template History<T> minimize(const Context&, const AnyObjective&, const Problems<T>&, \
                               const Result<T>&, const Options&, const Watch&)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float, Objective);
ZONO_INSTANTIATE(double, Objective);
ZONO_INSTANTIATE(float, Callable<float>);
ZONO_INSTANTIATE(double, Callable<double>);

}  // namespace zono::optimize
