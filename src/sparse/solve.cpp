// The public `solve`, and its choice of method.

#include <algorithm>
#include <cmath>

#include "sparse/cg.hpp"
#include "sparse/front_end.hpp"

namespace zono::sparse {
namespace {

constexpr double kDefaultRtol = 1e-10;

/// Rough speeds of a device, in seconds. Only their ratios matter.
struct Costs {
  double per_step;
  double per_byte;
  double per_factorisation;
  double per_flop;

  /// The analysis, for each entry of the matrix.
  double per_grid_entry;
  double per_graph_entry;
};

Costs costs_of(Device device) {
  const double threads = num_threads();
  const double per_graph_entry = 3e-8 + 4e-7 / threads;
  return device.is_cuda()
             ? Costs{2e-5, 5e-13, 2e-3, 5e-14, 5e-10, per_graph_entry}
             : Costs{1e-6, 2e-10 / threads, 1e-4, 5e-11 / threads, 1e-7 / threads, per_graph_entry};
}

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

/// The steps of conjugate gradients that take as long as Cholesky is expected to. How many they
/// need cannot be known, but giving up after these at most doubles the better time.
template <class AnyBackend>
index_t affordable_steps(const AnyBackend& backend, const Structure& structure, const Shape& grid,
                         index_t columns) {
  const Costs costs = costs_of(backend.context().device);
  const auto entries = static_cast<double>(structure.entries());
  const std::optional<Stencil> stencil = find_stencil(backend, structure, grid);
  const double factorisation =
      costs.per_factorisation +
      (stencil ? costs.per_grid_entry * entries + costs.per_flop * flops_on(*stencil)
               : costs.per_graph_entry * entries);
  const double bytes = 12 * entries + 100 * static_cast<double>(structure.size() * columns);
  const double steps = factorisation / (costs.per_step + costs.per_byte * bytes);
  return static_cast<index_t>(std::min(steps, static_cast<double>(step_limit(structure.size()))));
}

/// With `is_trial`, they get only the steps that are affordable.
template <Real T>
void iterate(const Context& context, const Symmetric& matrix, const AnyView<const T>& b,
             const AnyView<T>& x, const Options& options, bool is_trial) {
  run_call(context, {"sparse.solve", Needs::kWaits}, [&](auto& call) {
    const Sides sides = read_sides(call, "B", b, x);
    const index_t steps =
        is_trial ? affordable_steps(call.backend(), *matrix.structure, options.grid, sides.columns)
                 : step_limit(matrix.size());
    conjugate_gradients(call.backend(), matrix, sides, options.rtol.value_or(kDefaultRtol), steps);
  });
}

template <Real T>
bool trial_succeeds(const Context& context, const Symmetric& matrix, const AnyView<const T>& b,
                    const AnyView<T>& x, const Options& options) {
  try {
    iterate(context, matrix, b, x, options, true);
    return true;
  } catch (const ConvergenceError&) {
    return false;
  } catch (const NotPositiveDefiniteError&) {
    return false;  // Cholesky will name the row.
  }
}

}  // namespace

template <Real T>
std::optional<Factor> solve(const Context& context, const Matrix& a, const AnyView<const T>& b,
                            const AnyView<T>& x, const Options& options) {
  require_grid(options.grid, a.size());
  match_solve(shapes_of(Shape(2, a.size()), b)).require_results(shapes_of(x));
  const bool may_iterate =
      options.method == Method::kCg || (options.method == Method::kAuto && options.rtol);
  if (may_iterate && options.rtol && (!std::isfinite(*options.rtol) || *options.rtol < 0)) {
    throw_invalid("rtol must be finite and not negative, not ", *options.rtol);
  }
  const Symmetric& matrix = judged(context, a);
  if (options.method == Method::kAuto && may_iterate &&
      trial_succeeds(context, matrix, b, x, options)) {
    return std::nullopt;
  }
  std::optional<Factor> factor;
  try {
    if (options.method != Method::kCg) {
      factor.emplace(context, a, options.grid);
    }
  } catch (const MemoryError&) {
    if (!may_iterate) {
      throw;
    }
  }
  factor ? factor->solve(context, b, x) : iterate(context, matrix, b, x, options, false);
  return factor;
}

template std::optional<Factor> solve(const Context&, const Matrix&, const AnyView<const float>&,
                                     const AnyView<float>&, const Options&);
template std::optional<Factor> solve(const Context&, const Matrix&, const AnyView<const double>&,
                                     const AnyView<double>&, const Options&);

}  // namespace zono::sparse
