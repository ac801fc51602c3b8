#include "optimize/stepper.hpp"

#include <limits>
#include <utility>

#include "core/parallel/this_backend.hpp"
#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono::optimize {
namespace {

template <Real T>
class Solvers {
 public:
  using S = Solver<T>;
  using One = typename S::zono_Solver;

  Solvers(const Job<T>& job, Stepper<T>& stepper) : job_(job) {
    job_.progress = stepper.progress.data();
    job_.workspaces = stepper.workspaces.data();
  }

  /// For `for_each`.
  index_t cost() const { return S::zono_workspace_size(&job_.settings); }

  ZONO_INLINE bool is_unfinished(index_t problem) const {
    return job_.progress[problem].phase != S::ZONO_FINISHED;
  }

  ZONO_FLATTENED void begin(index_t problem) const {
    One solver = {job_.settings, {}, workspace_of(problem)};
    S::zono_begin(&solver, &job_, static_cast<unsigned>(problem));
    job_.progress[problem] = solver.now;
  }

  /// Gives infinity to the points that are not finite, and counts the others. Goes on until there
  /// are some or the problem is no longer busy.
  ZONO_FLATTENED std::uint32_t prepare(index_t problem) const {
    One solver = load(problem);
    std::uint32_t count = 0;
    while (S::zono_is_busy(&solver)) {
      for (int point = solver.now.next_point; point < solver.now.end_point; ++point) {
        if (S::zono_wants(&solver, point)) {
          const bool is_good = is_finite(solver, point);
          S::zono_store_value(&solver, point, is_good ? 0 : std::numeric_limits<T>::infinity());
          count += is_good ? 1 : 0;
        }
      }
      if (count > 0) {
        break;
      }
      S::zono_advance(&solver, &job_);
      job_.progress[problem] = solver.now;
    }
    return count;
  }

  ZONO_INLINE void list(std::uint32_t problem, Wanted* rows) const {
    const One solver = load(problem);
    for (int point = solver.now.next_point; point < solver.now.end_point; ++point) {
      if (S::zono_wants(&solver, point) && S::zono_vector(&solver, S::ZONO_VALUES)[point] == 0) {
        *rows++ = {problem, point};
      }
    }
  }

  /// Writes every `step`th variable from `first` on.
  ZONO_INLINE void write(const Wanted& row, int first, int step, T* x) const {
    const One solver = load(row.problem);
    const auto ray = S::zono_ray_to(&solver, row.point);
    for (int i = first; i < job_.settings.n; i += step) {
      x[i] = S::zono_variable(&solver, ray, i);
    }
  }

  /// Leaves the advance to `prepare`, which so has the one copy of that code.
  ZONO_INLINE void take(const Wanted* rows, const T* values, std::uint32_t count) const {
    const One solver = load(rows->problem);
    for (std::uint32_t k = 0; k < count; ++k) {
      S::zono_store_value(&solver, rows[k].point, values[k]);
    }
    Progress<T>& progress = job_.progress[rows->problem];
    progress.evaluations += count;
    progress.next_point = progress.end_point;
  }

 private:
  ZONO_INLINE typename S::zono_Workspace workspace_of(index_t problem) const {
    const index_t size = S::zono_workspace_size(&job_.settings);
    return S::zono_in_one_piece(&job_.settings, job_.workspaces + problem * size);
  }

  ZONO_INLINE One load(index_t problem) const {
    return {job_.settings, job_.progress[problem], workspace_of(problem)};
  }

  ZONO_INLINE bool is_finite(const One& solver, int point) const {
    const auto ray = S::zono_ray_to(&solver, point);
    bool all_are = true;
    for (int i = 0; i < job_.settings.n; ++i) {
      all_are = all_are && S::zono_is_finite(S::zono_variable(&solver, ray, i));
    }
    return all_are;
  }

  Job<T> job_;
};

template <Real T>
void drop_finished(const ThisBackend& backend, const Solvers<T>& solvers,
                   Array<std::uint32_t, 1>& problems) {
  const std::uint32_t* old = problems.data();
  const auto places =
      lay_out(backend, "optimize.find_unfinished", problems.size(),
              [=] ZONO_ANYWHERE(index_t i) { return solvers.is_unfinished(old[i]) ? 1U : 0U; });
  const index_t count = total_of(backend, places);
  if (count == problems.size()) {
    return;
  }
  auto kept = backend.allocate<std::uint32_t>(count);
  const auto keep = [=, before = places.data(), out = kept.data()] ZONO_ANYWHERE(index_t i) {
    if (before[i + 1] > before[i]) {
      out[before[i]] = old[i];
    }
  };
  for_each(backend, "optimize.drop_finished", problems.size(), keep);
  problems = std::move(kept);
}

}  // namespace

template <class AnyBackend, Real T>
void begin_all(const AnyBackend& backend, const Job<T>& job, Stepper<T>& stepper) {
  const index_t count = job.settings.problems;
  const index_t size = Solver<T>::zono_workspace_size(&job.settings);
  backend.require_capacity(static_cast<double>(count) * (sizeof(Progress<T>) + size * sizeof(T)));
  if (count * std::max(4 * job.settings.n, 9) > std::numeric_limits<std::uint32_t>::max()) {
    throw MemoryError("a callable cannot be asked for 2^32 points at once: split the batch");
  }
  stepper.workspaces = backend.template allocate<T>(count * size);
  stepper.progress = backend.template allocate<Progress<T>>(count);
  stepper.unfinished = backend.template allocate<std::uint32_t>(count);
  const Solvers<T> solvers(job, stepper);
  const auto begin_one = [=, listed = stepper.unfinished.data()] ZONO_ANYWHERE(index_t problem) {
    solvers.begin(problem);
    listed[problem] = static_cast<std::uint32_t>(problem);
  };
  for_each(backend, "optimize.begin", count, begin_one, solvers.cost());
}

template <class AnyBackend, Real T>
void list_wanted(const AnyBackend& backend, const Job<T>& job, Stepper<T>& stepper) {
  const Solvers<T> solvers(job, stepper);
  drop_finished(backend, solvers, stepper.unfinished);
  const std::uint32_t* problems = stepper.unfinished.data();
  const index_t count = stepper.unfinished.size();
  const auto advance = [=] ZONO_ANYWHERE(index_t i) { return solvers.prepare(problems[i]); };
  stepper.first_rows = lay_out(backend, "optimize.advance", count, advance, 8 * solvers.cost());
  stepper.rows = backend.template allocate<Wanted>(total_of(backend, stepper.first_rows));
  const auto list_one = [=, first = stepper.first_rows.data(), rows = stepper.rows.data()]
      ZONO_ANYWHERE(index_t i) {
        if (first[i + 1] > first[i]) {
          solvers.list(problems[i], rows + first[i]);
        }
      };
  for_each(backend, "optimize.list_points", count, list_one, 8 * job.settings.n);
  if (stepper.rows.size() == 0) {
    drop_finished(backend, solvers, stepper.unfinished);
  }
}

template <class AnyBackend, Real T>
void write_points(const AnyBackend& backend, const Job<T>& job, Stepper<T>& stepper, T* x, T* data,
                  index_t data_width) {
  const Solvers<T> solvers(job, stepper);
  const int n = job.settings.n;
  const int lanes = kThisIsGpu ? 8 : 1;
  const auto write_one = [=, rows = stepper.rows.data(), all_data = job.data,
                          stride = job.settings.data_stride] ZONO_ANYWHERE(index_t thread) {
    const index_t row = thread / lanes;
    const auto lane = static_cast<int>(thread % lanes);
    solvers.write(rows[row], lane, lanes, x + row * n);
    for (index_t i = lane; data != nullptr && i < data_width; i += lanes) {
      data[row * data_width + i] = all_data[index_t{rows[row].problem} * stride + i];
    }
  };
  for_each(backend, "optimize.points", stepper.rows.size() * lanes, write_one, 4 * n + data_width);
}

template <class AnyBackend, Real T>
void take_values(const AnyBackend& backend, const Job<T>& job, Stepper<T>& stepper,
                 const T* values) {
  const Solvers<T> solvers(job, stepper);
  const auto take_one = [=, first = stepper.first_rows.data(), rows = stepper.rows.data()]
      ZONO_ANYWHERE(index_t i) {
        if (first[i + 1] > first[i]) {
          solvers.take(rows + first[i], values + first[i], first[i + 1] - first[i]);
        }
      };
  for_each(backend, "optimize.values", stepper.unfinished.size(), take_one, 8 * job.settings.n);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(begin_all);
ZONO_FOR_THIS_BACKEND_AND_REALS(list_wanted);
ZONO_FOR_THIS_BACKEND_AND_REALS(write_points);
ZONO_FOR_THIS_BACKEND_AND_REALS(take_values);

}  // namespace zono::optimize
