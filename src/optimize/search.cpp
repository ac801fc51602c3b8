// The public `Search`.

#include <memory>
#include <utility>
#include <vector>

#include "optimize/stepper.hpp"
#include "optimize/task.hpp"
#include "optimize/traced.hpp"

namespace zono::optimize {

template <Real T>
struct Search<T>::State {
  Device device;
  Task<T> task;
  std::optional<int> opencl_device;

  /// The job's inputs and outputs.
  std::vector<Array<T, 1>> reals;
  std::vector<Array<index_t, 1>> counts;

  std::unique_ptr<Workers<T>> workers;
  std::optional<Stepper<T>> stepper;
  std::optional<Restarts<T>> restarts;
  index_t paused = 0;

  /// Each has x, and then the values.
  std::vector<Array<T, 1>> records;

  State(const Context& context, const Problems<T>& given, const Options& options)
      : device(context.device), task(given, options), opencl_device(options.opencl_device) {}

  index_t problems() const { return task.extents.problems; }
  index_t coordinates() const { return problems() * task.extents.variables; }

  template <class AnyBackend>
  void own_arrays(const AnyBackend& backend) {
    const auto new_reals = [&](index_t size) {
      return reals.emplace_back(backend.template allocate<T>(size)).data();
    };
    const auto keep = [&](const T*& input, index_t size) {
      T* copy = new_reals(size);
      backend.copy(input, copy, size * sizeof(T));
      input = copy;
    };
    Job<T>& job = task.job;
    const InputSizes sizes = task.input_sizes();
    keep(job.starts, sizes.starts);
    keep(job.data, sizes.data);
    keep(job.shared, sizes.shared);
    job.x = new_reals(coordinates());
    job.fun = new_reals(problems());
    for (index_t** output : {&job.nit, &job.nfev, &job.status}) {
      *output = counts.emplace_back(backend.template allocate<index_t>(problems())).data();
    }
  }

  template <class Body>
  void call(const Context& context, const Body& body) const {
    if (context.device != device) {
      throw_invalid("the search lies on ", device.name(), ", not on ", context.device.name());
    }
    run_call(context, {"minimize"}, body);
  }

  /// Once all problems have finished. Returns false if no start is left.
  template <class AnyBackend>
  bool restart(const AnyBackend& backend) {
    if (!restarts->next(backend)) {
      return false;
    }
    task.restart(*restarts);
    workers.reset();
    stepper.reset();
    return true;
  }

  Stepper<T>& asked() {
    if (!stepper) {
      throw std::logic_error("a search has no points before ask");
    }
    return *stepper;
  }
};

template <Real T>
Search<T>::Search(const Context& context, const Problems<T>& problems, const Options& options,
                  bool is_stepwise)
    : state_(std::make_shared<State>(context, problems, options)) {
  if (is_stepwise && options.method == Method::kBrent) {
    throw_invalid("Brent's method has no history and no callback");
  }
  if (is_stepwise && options.starts > 1) {
    throw_invalid("several starts have no history and no callback");
  }
  if (is_stepwise) {
    state_->task.job.settings.pause_at = 0;
  }
  run_call(context, {"minimize"}, [&](auto& call) {
    state_->task.read_inputs(call, problems);
    state_->own_arrays(call.backend());
    state_->restarts = state_->task.restarts(call.backend(), options.starts);
  });
}

template <Real T>
void Search<T>::run(const Context& context, const Objective& objective) {
  State& state = *state_;
  state.call(context, [&](auto& call) {
    do {
      if (!state.workers) {
        state.workers = workers_for(call.backend(), objective, state.task, state.opencl_device);
      }
      state.paused = state.workers->work(call.backend(), state.task.job);
    } while (state.restart(call.backend()));
  });
}

template <Real T>
index_t Search<T>::ask(const Context& context) {
  State& state = *state_;
  if (state.opencl_device) {
    throw_invalid("OpenCL runs an Objective, but not a callable");
  }
  state.call(context, [&](auto& call) {
    do {
      if (!state.stepper) {
        Stepper<T> stepper;
        begin_all(call.backend(), state.task.job, stepper);
        state.stepper = std::move(stepper);
      }
      list_wanted(call.backend(), state.task.job, *state.stepper);
    } while (state.stepper->rows.size() == 0 && state.restart(call.backend()));
  });
  state.paused = state.stepper->unfinished.size();
  return state.stepper->rows.size();
}

template <Real T>
void Search<T>::points(const Context& context, const AnyView<T>& x,
                       const std::optional<AnyView<T>>& data,
                       const std::optional<AnyView<T>>& shared) const {
  State& state = *state_;
  const Extents& extents = state.task.extents;
  const index_t rows = state.asked().rows.size();
  state.call(context, [&](auto& call) {
    const auto output = [&](const char* name, const AnyView<T>& view, const Shape& shape) {
      require_shape(name, view.shape(), shape);
      return call.output(name, view, Layout(shape));
    };
    write_points(call.backend(), state.task.job, *state.stepper,
                 output("x", x, extents.of_points({rows})),
                 data ? output("data", *data, {rows, extents.data}) : nullptr, extents.data);
    if (const index_t size = extents.shared.value_or(0); shared) {
      call.backend().copy(state.task.job.shared, output("shared", *shared, {size}),
                          size * sizeof(T));
    }
  });
}

template <Real T>
void Search<T>::tell(const Context& context, const AnyView<const T>& values) {
  State& state = *state_;
  require_shape("the result of objective", values.shape(), {state.asked().rows.size()});
  state.call(context, [&](auto& call) {
    take_values(call.backend(), state.task.job, *state.stepper,
                call.input("values", values, Layout(values.shape())).data);
  });
}

template <Real T>
bool Search<T>::resume() {
  if (state_->paused == 0) {
    return false;
  }
  ++state_->task.job.settings.pause_at;
  state_->paused = 0;
  return true;
}

template <Real T>
void Search<T>::read(const Context& context, const Result<T>& result) const {
  const State& state = *state_;
  state.call(context, [&](auto& call) {
    const Fields<T>& from = state.restarts->best();
    const Job<T> to = state.task.outputs(call, result);
    call.backend().copy(from.x, to.x, state.coordinates() * sizeof(T));
    call.backend().copy(from.fun, to.fun, state.problems() * sizeof(T));
    call.backend().copy(from.nit, to.nit, state.problems() * sizeof(index_t));
    call.backend().copy(from.nfev, to.nfev, state.problems() * sizeof(index_t));
    call.backend().copy(from.status, to.status, state.problems() * sizeof(index_t));
  });
}

template <Real T>
void Search<T>::record(const Context& context) {
  State& state = *state_;
  state.call(context, [&](auto& call) {
    const auto& backend = call.backend();
    const index_t size = state.coordinates() + state.problems();
    // Each record may be too small for its own allocation to be checked.
    backend.require_capacity(static_cast<double>(size * sizeof(T)) * state.records.size());
    auto record = backend.template allocate<T>(size);
    backend.copy(state.task.job.x, record.data(), state.coordinates() * sizeof(T));
    backend.copy(state.task.job.fun, record.data() + state.coordinates(),
                 state.problems() * sizeof(T));
    state.records.push_back(std::move(record));
  });
}

template <Real T>
History<T> Search<T>::history(const Context& context) const {
  const State& state = *state_;
  const index_t count = state.problems();
  const index_t n = state.task.extents.variables;
  const index_t entries = std::ssize(state.records);
  History<T> history = {{context, {count, entries, n}}, {context, {count, entries}}};
  state.call(context, [&](auto& call) {
    for (index_t entry = 0; entry < entries && count > 0; ++entry) {
      const T* record = state.records[entry].data();
      copy_strided(call.backend(), AnyView<const T>(record, {count, n}),
                   AnyView<T>(history.x.data() + entry * n, {count, n}, {entries * n, 1}));
      copy_strided(call.backend(), AnyView<const T>(record + count * n, {count}),
                   AnyView<T>(history.fun.data() + entry, {count}, {entries}));
    }
  });
  return history;
}

template class Search<float>;
template class Search<double>;

}  // namespace zono::optimize
