#pragma once

#include "sparse/matrix/symmetric.hpp"
#include "sparse/sides.hpp"

namespace zono::sparse {

/// As many steps as conjugate gradients are ever given.
inline index_t step_limit(index_t size) { return 10 * size + 100; }

/// Solves each column until r = b - A x has |r| <= rtol |b| and |D^-1 r| <= rtol (|x| + |D^-1 b|),
/// with the diagonal D as the preconditioner.
/// Throws `ConvergenceError` or `NotPositiveDefiniteError`. If B is not finite it fails that check
/// and returns.
template <class AnyBackend>
void conjugate_gradients(const AnyBackend& backend, const Symmetric& matrix, const Sides& sides,
                         double rtol, index_t max_steps);

}  // namespace zono::sparse
