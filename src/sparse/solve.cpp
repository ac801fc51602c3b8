// The public `solve`, and its choice of method.

#include <algorithm>
#include <cmath>

#include "sparse/front_end.hpp"
#include "sparse/iterative/cg.hpp"
#include "sparse/iterative/costs.hpp"

namespace zono::sparse {
namespace {

constexpr double kDefaultRtol = 1e-10;

/// A dissection's work is about a constant times the cube of its first separator.
double flops_on(const Stencil& stencil) {
  const auto points = static_cast<double>(volume(stencil.extents));
  double separator = points;
  for (int axis = 0; axis < kGridAxes; ++axis) {
    if (stencil.extents[axis] > 1) {
      separator = std::min(separator, points / stencil.extents[axis] * stencil.reach[axis]);
    }
  }
  return 20 * separator * separator * separator;
}

/// What Cholesky is expected to take. How long conjugate gradients need cannot be known, but giving
/// up after that at most doubles the better time.
template <class AnyBackend>
double cost_of_cholesky(const AnyBackend& backend, const Structure& structure, const Shape& grid) {
  const Costs costs = Costs::of(backend.context().device);
  const auto entries = static_cast<double>(structure.entries());
  const std::optional<Stencil> stencil = find_stencil(backend, structure, grid);
  return costs.per_factorisation +
         (stencil ? costs.per_grid_entry * entries + costs.per_flop * flops_on(*stencil)
                  : costs.per_graph_entry * entries);
}

template <Real T>
struct System {
  const Context& context;
  const Symmetric& matrix;
  const AnyView<const T>& b;
  const AnyView<T>& x;
  const std::optional<AnyView<const T>>& x0;
  const Options& options;

  /// With `is_trial`, they get only the time of a factorisation.
  void iterate(bool is_trial) const {
    run_call(context, {"sparse.solve", Needs::kWaits}, [&](auto& call) {
      const Sides sides = read_sides(call, "B", b, x, b.shape(), b.rank() == 1 ? 1 : b.extent(1));
      CgOptions settings{options.rtol.value_or(kDefaultRtol)};
      if (is_trial) {
        settings.budget = cost_of_cholesky(call.backend(), *matrix.structure, options.grid);
      }
      if (x0) {
        const Input<T> start = call.input("x0", *x0, Layout(b.shape()));
        settings.x0 = start.data;
        settings.bad_x0 = start.check;
      }
      conjugate_gradients(call.backend(), matrix, sides, settings);
    });
  }

  bool trial_succeeds() const {
    try {
      iterate(true);
      return true;
    } catch (const ConvergenceError&) {
      return false;
    } catch (const NotPositiveDefiniteError&) {
      return false;  // Cholesky will name the row.
    }
  }
};

}  // namespace

template <Real T>
std::optional<Factor> solve(const Context& context, const Matrix& a, const AnyView<const T>& b,
                            const AnyView<T>& x, const Options& options,
                            const std::optional<AnyView<const std::type_identity_t<T>>>& x0) {
  require_grid(options.grid, a.size());
  match_solve(shapes_of(joined(a.batch(), Shape(2, a.size())), b, x0))
      .require_results(shapes_of(x));
  const bool may_iterate =
      options.method == Method::kCg || (options.method == Method::kAuto && options.rtol);
  if (may_iterate && options.rtol && (!std::isfinite(*options.rtol) || *options.rtol < 0)) {
    throw_invalid("rtol must be finite and not negative, not ", *options.rtol);
  }
  const FactorOptions direct{options.method == Method::kLdl ? Decomposition::kLdl
                                                            : Decomposition::kCholesky};
  const System<T> system{context, judged(context, a, direct), b, x, x0, options};
  if (options.method == Method::kAuto && may_iterate && system.trial_succeeds()) {
    return std::nullopt;
  }
  std::optional<Factor> factor;
  try {
    if (options.method != Method::kCg) {
      factor.emplace(context, a, AnalysisOptions{.grid = options.grid}, direct);
    }
  } catch (const MemoryError&) {
    if (!may_iterate) {
      throw;
    }
  }
  factor ? factor->solve(context, b, x) : system.iterate(false);
  return factor;
}

template decltype(solve<float>) solve<float>;
template decltype(solve<double>) solve<double>;

}  // namespace zono::sparse
