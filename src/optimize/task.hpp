#pragma once

// From the caller's arguments to the solver's job.

#include <optional>

#include "core/call/call.hpp"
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
      read_bounds(call, problems);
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

 private:
  /// A row that all problems share is not copied for each.
  Layout layout_of(int stride, index_t width) const {
    return Layout(joined(stride == 0 ? Shape(extents.batch.size(), 1) : extents.batch, {width}));
  }

  template <class AnyBackend, Real U>
  Input<U> read_rows(Call<AnyBackend>& call, const char* name, const AnyView<const U>& view,
                     int stride, index_t width, const char* rule = "must be finite") const {
    return call.input(name, view, layout_of(stride, width), rule);
  }

  template <class AnyBackend>
  void read_bounds(Call<AnyBackend>& call, const Problems<T>& problems);
};

/// Either may be null.
struct GivenBounds {
  Input<double> lower;
  Input<double> upper;

  /// Fails where `lower` exceeds `upper`.
  Check ordered;

  index_t count;
};

/// Writes the lower bounds and then the upper ones, rounded inwards.
template <class AnyBackend, Real T>
void round_bounds(const AnyBackend& backend, const GivenBounds& given, T* bounds);

template <Real T>
template <class AnyBackend>
void Task<T>::read_bounds(Call<AnyBackend>& call, const Problems<T>& problems) {
  const int stride = job.settings.bounds_stride;
  const auto read = [&](const char* name, const auto& view, const char* rule) {
    return view ? read_rows(call, name, *view, stride, extents.variables, rule) : Input<double>();
  };
  const auto raise_reversed = [&](index_t index) {
    const Layout layout = layout_of(stride, extents.variables);
    throw_invalid("lower[", format_indices(layout.argument_index(index, problems.lower->rank())),
                  "] is greater than upper[",
                  format_indices(layout.argument_index(index, problems.upper->rank())), "]");
  };
  const GivenBounds given = {read("lower", problems.lower, "must be a number or minus infinity"),
                             read("upper", problems.upper, "must be a number or infinity"),
                             call.check(raise_reversed), input_sizes().bounds};
  bounds = call.backend().template allocate<T>(2 * given.count);
  round_bounds(call.backend(), given, bounds.data());
  call.raise_failure();
  job.lower = bounds.data();
  job.upper = bounds.data() + given.count;
}

}  // namespace zono::optimize
