#pragma once

// Drives the solver for a callable: all problems are in progress, and each round gathers the points
// that they want.

#include <cstdint>

#include "optimize/solver.hpp"
#include "zono/array.hpp"

namespace zono::optimize {

/// A row of the points that were asked for.
struct Wanted {
  std::uint32_t problem;
  int point;
};

template <Real T>
struct Stepper {
  Array<Progress<T>, 1> progress;
  Array<T, 1> workspaces;

  /// The problems that had not finished when the list was made, and the first row of each.
  Array<std::uint32_t, 1> unfinished;
  Array<std::uint32_t, 1> first_rows;

  Array<Wanted, 1> rows;
};

template <class AnyBackend, Real T>
void begin_all(const AnyBackend& backend, const Job<T>& job, Stepper<T>& stepper);

/// Fills `rows`, and drops the problems that have finished.
template <class AnyBackend, Real T>
void list_wanted(const AnyBackend& backend, const Job<T>& job, Stepper<T>& stepper);

/// `data` may be null.
template <class AnyBackend, Real T>
void write_points(const AnyBackend& backend, const Job<T>& job, Stepper<T>& stepper, T* x, T* data,
                  index_t data_width);

template <class AnyBackend, Real T>
void take_values(const AnyBackend& backend, const Job<T>& job, Stepper<T>& stepper,
                 const T* values);

}  // namespace zono::optimize
