// Iterative refinement, which makes up for the growth in a factor that was not pivoted.

#include <cmath>

#include "core/call/call.hpp"
#include "core/runtime/text.hpp"
#include "sparse/factor/cholesky.hpp"
#include "sparse/loops.hpp"

namespace zono::sparse {

// NOLINTBEGIN(readability-non-const-parameter): kernels write x.
template <class AnyBackend>
void refine(const AnyBackend& backend, const Cholesky& factor, const Symmetric& matrix,
            const double* b, double* x, int columns) {
  constexpr int kMostSteps = 20;
  // Half the bound that is promised, since the residual is itself rounded.
  constexpr double kTolerance = 5e-14;
  const StructureView view = matrix.structure->view();
  const index_t systems = matrix.members() * columns;
  auto storage = backend.template allocate<double>(systems * view.size);
  double* const residuals = storage.data();
  const auto at = [=] ZONO_ANYWHERE(index_t system, index_t position) {
    return (system / columns * view.size + position) * columns + system % columns;
  };
  const auto of_b = [=] ZONO_ANYWHERE(index_t system, index_t position) {
    return Sums{std::abs(b[at(system, position)]), 0};
  };
  const auto sides = sum_in_batch(backend, "sparse.sides", systems, view.size, of_b, Greatest());
  const auto residual = [=, values = matrix.values.data(), rows = factor.symbolic->rows.data(),
                         positions = factor.symbolic->positions.data()]
      ZONO_ANYWHERE(index_t system, index_t position) {
        const double* own = values + system / columns * view.entries;
        const double* unknowns = x + at(system, 0);
        double sum = b[at(system, position)];
        for (index_t i = view.starts[rows[position]]; i < view.starts[rows[position] + 1]; ++i) {
          sum -= own[i] * unknowns[index_t{positions[view.columns[i]]} * columns];
        }
        residuals[at(system, position)] = sum;
        return Sums{std::abs(sum), std::abs(unknowns[position * columns])};
      };
  auto is_open = backend.template allocate<bool>(systems);
  for (int step = 0;; ++step) {
    const auto norms =
        sum_in_batch(backend, "sparse.residual", systems, view.size, residual, Greatest());
    const Call findings(backend);
    const auto test = [=, norm = norms.data(), side = sides.data(), of_a = factor.norms.data(),
                       open = is_open.data(), unfinished = findings.finding()]
        ZONO_ANYWHERE(index_t system) {
          const double scale = of_a[system / columns][0] * norm[system][1] + side[system][0];
          open[system] = norm[system][0] > kTolerance * scale;
          if (open[system]) {
            unfinished.fail(system);
          }
        };
    for_each(backend, "sparse.test_residual", systems, test);
    const std::optional<Failure> unfinished = findings.first_failure();
    if (!unfinished) {
      return;
    }
    if (const index_t member = unfinished->index / columns; step == kMostSteps) {
      throw ConvergenceError(concatenate("refinement did not converge in ", kMostSteps, " steps: ",
                                         matrix.name_of(member), " needs more regularization"),
                             matrix.index_of(member));
    }
    divide(backend, factor, Half::kBoth, residuals, columns);
    const auto correct = [=, open = is_open.data()]
        ZONO_ANYWHERE(index_t system, index_t position) {
          x[at(system, position)] += open[system] ? residuals[at(system, position)] : 0;
        };
    for_each_in_batch(backend, "sparse.correct", systems, view.size, correct, 2);
  }
}

// NOLINTEND(readability-non-const-parameter)

ZONO_FOR_THIS_BACKEND(refine);

}  // namespace zono::sparse
