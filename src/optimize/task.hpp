#pragma once

// From the caller's arguments to the solver's job.

#include <optional>

#include "core/call/call.hpp"
#include "optimize/bounds.hpp"
#include "optimize/restarts.hpp"
#include "optimize/signatures.hpp"
#include "optimize/solver.hpp"
#include "zono/optimize.hpp"

namespace zono::optimize {

/// How many numbers each of a job's inputs has.
struct InputSizes {
  index_t starts;
  index_t data;
  index_t shared;
  index_t bounds;
};

template <Real T>
struct Task {
  Extents extents;
  Job<T> job{};

  /// Both bounds in the precision of the job.
  Array<T, 1> bounds;

  /// What a printed model gets as `shared`.
  std::optional<Array<T, 1>> shared_and_constants;

  /// Checks shapes and options, and sets all that follows from them.
  Task(const Problems<T>& problems, const Options& options);

  InputSizes input_sizes() const;

  /// Points the job to the inputs, which stay valid until the call ends.
  template <class AnyBackend>
  void read_inputs(Call<AnyBackend>& call, const Problems<T>& problems) {
    const bool is_scalar = extents.is_scalar;
    const Input<T> starts = read_rows(call, is_scalar ? "bracket" : "x0", problems.x0,
                                      job.settings.start_stride, problems.x0.extent(-1));
    job.starts = starts.data;
    if (is_scalar) {
      check_finite(call.backend(), starts, input_sizes().starts);
    }
    if (problems.data) {
      job.data =
          read_rows(call, "data", *problems.data, job.settings.data_stride, extents.data).data;
    }
    if (problems.shared) {
      job.shared = call.input("shared", *problems.shared, Layout({*extents.shared})).data;
    }
    if (job.settings.is_bounded != 0) {
      bounds = read_bounds<T>(call, problems.lower, problems.upper,
                              layout_of(job.settings.bounds_stride, extents.variables));
      job.lower = bounds.data();
      job.upper = bounds.data() + bounds.size() / 2;
    }
  }

  /// Where the job writes each part of `result`.
  template <class AnyBackend>
  Job<T> outputs(Call<AnyBackend>& call, const Result<T>& result) const {
    const auto output = [&](const char* name, const auto& view, const Shape& shape) {
      require_shape(name, view.shape(), shape);
      return call.output(name, view, Layout(shape));
    };
    Job<T> writing = job;
    writing.x = output("x", result.x, extents.of_points(extents.batch));
    writing.fun = output("fun", result.fun, extents.batch);
    writing.nit = output("nit", result.nit, extents.batch);
    writing.nfev = output("nfev", result.nfev, extents.batch);
    writing.status = output("status", result.status, extents.batch);
    return writing;
  }

  /// For a job that has its inputs and outputs.
  template <class AnyBackend>
  Restarts<T> restarts(const AnyBackend& backend, index_t starts) const {
    return {backend,
            starts,
            {job.starts, job.settings.start_stride, job.lower, job.upper,
             job.settings.bounds_stride, extents.problems, extents.variables},
            {job.x, job.fun, job.nit, job.nfev, job.status}};
  }

  /// Readies the job for the next of them.
  void restart(const Restarts<T>& restarts);

 private:
  /// A row that all problems share is not copied for each.
  Layout layout_of(int stride, index_t width) const {
    return Layout(joined(stride == 0 ? Shape(extents.batch.size(), 1) : extents.batch, {width}));
  }

  template <class AnyBackend, Real U>
  Input<U> read_rows(Call<AnyBackend>& call, const char* name, const AnyView<const U>& view,
                     int stride, index_t width) const {
    return call.input(name, view, layout_of(stride, width));
  }
};

}  // namespace zono::optimize
