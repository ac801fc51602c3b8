#pragma once

// At a minimum half the gradient g(x, y) of the loss is 0, so H dx = -(dg / dy) dy. With
// v = H^-1 d_x, the gradient by y is then d_fun (dloss / dy) - v . (dg / dy).

#include "optimize/fit/job.hpp"

namespace zono::optimize {

template <Real T>
struct Adjoint {
  const T* x;
  const index_t* status;
  const T* d_x;
  const T* d_fun;
  RowSet<T> lower;
  RowSet<T> upper;
  double f_scale;
  index_t count;
  int n;

  /// For each curve, the inputs of `Purpose::kSensitivity`.
  double* inputs;

  ZONO_INLINE index_t width() const { return 2 * n + 3; }
};

/// Writes all inputs but v.
template <class AnyBackend, Real T>
void begin_adjoint(const AnyBackend& backend, const Adjoint<T>& adjoint);

/// Writes v, and overwrites the Hessians.
template <class AnyBackend, Real T>
void solve_adjoint(const AnyBackend& backend, const Adjoint<T>& adjoint, double* hessians);

}  // namespace zono::optimize
