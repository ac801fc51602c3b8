#pragma once

#include <limits>
#include <optional>

#include "sparse/matrix/symmetric.hpp"
#include "sparse/sides.hpp"

namespace zono::sparse {

struct CgOptions {
  double rtol;

  /// They give up once they have cost so much: see costs.hpp.
  double budget = std::numeric_limits<double>::infinity();

  /// Where they start, in the shape of B, if not at zero.
  std::optional<Reals> x0{};
  Check bad_x0{};
};

/// Solves each column until r = b - A x has |r| <= rtol |b| and |D^-1 r| <= rtol (|x| + |D^-1 b|),
/// with the diagonal D as the preconditioner, or multigrid once that seems cheaper.
/// Throws `ConvergenceError` or `NotPositiveDefiniteError`. If B or x0 is not finite it fails that
/// check and returns.
template <class AnyBackend>
void conjugate_gradients(const AnyBackend& backend, const Symmetric& matrix, const Sides& sides,
                         const CgOptions& options);

}  // namespace zono::sparse
