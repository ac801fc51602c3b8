#include "optimize/fit/gradient.hpp"

#include "core/parallel/this_backend.hpp"

namespace zono::optimize {
namespace {

/// In place, by L D L^T of a packed lower triangle. An unknown whose pivot is not positive is 0.
ZONO_INLINE void solve_definite(double* matrix, double* v, int n) {
  const auto at = [=](int j, int k) -> double& { return matrix[j * (j + 1) / 2 + k]; };
  for (int k = 0; k < n; ++k) {
    const double inverse = at(k, k) > 0 ? 1 / at(k, k) : 0;
    for (int j = n - 1; j > k; --j) {
      const double entry = inverse > 0 ? at(j, k) * inverse : 0;
      for (int i = k + 1; i <= j; ++i) {
        at(j, i) -= entry * at(i, k);
      }
      at(j, k) = entry;
      v[j] -= entry * v[k];
    }
    v[k] *= inverse;
  }
  for (int j = n - 1; j > 0; --j) {
    for (int k = 0; k < j; ++k) {
      v[k] -= at(j, k) * v[j];
    }
  }
}

}  // namespace

template <class AnyBackend, Real T>
void begin_adjoint(const AnyBackend& backend, const Adjoint<T>& adjoint) {
  const auto begin = [=, n = adjoint.n] ZONO_ANYWHERE(index_t curve) {
    double* inputs = adjoint.inputs + curve * adjoint.width();
    for (int j = 0; j < n; ++j) {
      inputs[j] = adjoint.x[curve * n + j];
    }
    inputs[n] = adjoint.f_scale;
    inputs[n + 1] = 1e-15;
    inputs[2 * n + 2] = adjoint.status[curve] == 0 ? adjoint.d_fun[curve] : 0;
  };
  for_each(backend, "optimize.begin_adjoint", adjoint.count, begin, adjoint.width());
}

template <class AnyBackend, Real T>
void solve_adjoint(const AnyBackend& backend, const Adjoint<T>& adjoint, double* hessians) {
  const int n = adjoint.n;
  const auto solve = [=] ZONO_ANYWHERE(index_t curve) {
    double* hessian = hessians + curve * (n * (n + 1) / 2);
    double* v = adjoint.inputs + curve * adjoint.width() + n + 2;
    for (int j = 0; j < n; ++j) {
      const T x = adjoint.x[curve * n + j];
      const bool is_on_bound = adjoint.lower.data != nullptr && (x == adjoint.lower.row(curve)[j] ||
                                                                 x == adjoint.upper.row(curve)[j]);
      const bool is_held = is_on_bound || adjoint.status[curve] != 0;
      v[j] = is_held ? 0 : adjoint.d_x[curve * n + j];
      if (is_held) {
        hessian[j * (j + 3) / 2] = 0;
      }
    }
    solve_definite(hessian, v, n);
  };
  for_each(backend, "optimize.solve_adjoint", adjoint.count, solve, n * n * n);
}

ZONO_FOR_THIS_BACKEND_AND_REALS(begin_adjoint);
ZONO_FOR_THIS_BACKEND_AND_REALS(solve_adjoint);

}  // namespace zono::optimize
