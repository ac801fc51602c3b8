// The public `Factor`: making one, and solving with it.

#include <stdexcept>

#include "sparse/factor_state.hpp"

namespace zono::sparse {
namespace {

[[noreturn]] void throw_too_large(const MemoryError& error) {
  throw MemoryError(concatenate("the Cholesky factor of A does not fit (", error.what(),
                                "); the method 'cg' of solve needs far less"));
}

/// A bad matrix is refused before it is analysed.
Analysis analyse_judged(const Context& context, const Matrix& a, const AnalysisOptions& analysis,
                        const FactorOptions& options) {
  require_grid(analysis.grid, a.size());
  judged(context, a, options);
  try {
    return {context, a, analysis};
  } catch (const MemoryError& error) {
    throw_too_large(error);
  }
}

void require_suited(const Context& context, const Analysis& analysis, const Matrix& a) {
  require_device("the analysis", analysis.device(), context);
  require_device("A", a.device(), context);
  require_shape("A", Shape(2, a.size()), Shape(2, analysis.size()));
}

template <class AnyBackend>
std::shared_ptr<const Symmetric> on_structure_of(const AnyBackend& backend,
                                                 const Analysis& analysis, const Matrix& a) {
  const std::shared_ptr<const Structure>& structure = analysis.state().form->structure;
  const std::shared_ptr<const Symmetric>& matrix = a.state().matrix;
  return matrix->structure == structure
             ? matrix
             : std::make_shared<const Symmetric>(moved_to(backend, *matrix, structure));
}

void require_success(const Cholesky& cholesky, const FactorOptions& options) {
  if (cholesky.failure && options.check) {
    throw NotPositiveDefiniteError(*cholesky.failure);
  }
}

/// The halves are each other's transposes.
Half transposed(Half half) {
  if (half == Half::kBoth) {
    return half;
  }
  return half == Half::kForward ? Half::kBackward : Half::kForward;
}

/// B, or its gradient, may have 1 for any of the batch's axes.
template <class State, Real T>
void solve_with(State& state, const Context& context, const AnyView<const T>& b,
                const AnyView<T>& x, Half half, Direction direction) {
  const bool is_forward = direction == Direction::kForward;
  const char* const name = is_forward ? "B" : "grad";
  const Shape& narrow = is_forward ? b.shape() : x.shape();
  const index_t columns =
      count_columns(is_forward ? "B" : "d_b", narrow, state.batch, state.analysis.size());
  const Shape whole = whole_shape(narrow, state.batch);
  require_shape(is_forward ? "X" : "grad", is_forward ? x.shape() : b.shape(), whole);
  const auto held = state.usable(context);
  const bool refines = state.options.decomposition == Decomposition::kLdl && half == Half::kBoth;
  const SolveOptions options{.half = is_forward ? half : transposed(half),
                             .places = state.analysis.state().places.data(),
                             .matrix = refines ? state.matrix.get() : nullptr,
                             .of_failed = is_forward ? SolveOptions().of_failed : 0};
  const Function function{"Factor.solve", refines ? Needs::kWaits : Needs::kNoWait, direction};
  run_call(context, function, [&](auto& call) {
    call.backend().use(&state);
    substitute(call.backend(), state.cholesky, read_sides(call, name, b, x, whole, columns),
               options);
  });
}

/// Gives the caller one value of each member, from the host.
template <Element T, class Value>
void write_members(const Context& context, const Shape& batch, const AnyView<T>& out,
                   const Value& value) {
  require_shape("out", out.shape(), batch);
  Array<T, 1> values(Context(), {product(batch)});
  for (index_t member = 0; member < values.size(); ++member) {
    values.data()[member] = value(member);
  }
  run_call(context, {"reading a factor"}, [&](auto& call) {
    call.backend().upload(values.data(), call.output("out", out, Layout(batch)),
                          values.size() * sizeof(T));
  });
}

}  // namespace

Factor::Factor(const Context& context, const Matrix& a, const AnalysisOptions& analysis,
               const FactorOptions& options)
    : Factor(context, analyse_judged(context, a, analysis, options), a, options) {}

Factor::Factor(const Context& context, const Analysis& analysis, const Matrix& a,
               const FactorOptions& options)
    : state_(std::make_shared<State>(analysis, options, a.batch())) {
  require_suited(context, analysis, a);
  try {
    dispatch(context, {"cholesky"}, [&](const auto& backend) {
      state_->matrix = on_structure_of(backend, analysis, a);
      judged(context, a, options);
      factorise(backend, state_->cholesky, *state_->matrix);
    });
  } catch (const MemoryError& error) {
    throw_too_large(error);
  }
  require_success(state_->cholesky, options);
}

template <Real T>
void Factor::solve(const Context& context, const AnyView<const T>& b, const AnyView<T>& x,
                   Half half) const {
  solve_with(*state_, context, b, x, half, Direction::kForward);
}

template <Real T>
void Factor::solve_backward(const Context& context, const AnyView<const T>& grad,
                            const AnyView<T>& d_b, Half half) const {
  solve_with(*state_, context, grad, d_b, half, Direction::kBackward);
}

template <Integer I, Real T>
void Factor::solve_backward(const Context& context, const Pattern<I>& pattern,
                            const AnyView<const T>& d_b, const AnyView<const T>& x,
                            const AnyView<T>& d_values) const {
  require_shape("A", Shape(2, pattern.size), Shape(2, size()));
  const auto held = state_->usable(context);
  pull_back_solve(context, pattern, batch(), state_.get(), state_->cholesky.failed.data(), d_b, x,
                  d_values);
}

void Factor::refactor(const Context& context, const Matrix& a) {
  State& state = *state_;
  state.require_single("refactor");
  require_suited(context, state.analysis, a);
  require_shape("the batch of A", a.batch(), {});
  const auto held = state.lock.for_writing();
  const auto spoil = [&](const std::exception_ptr& failure) {
    state.failure = failure;
    ++state.revision;
  };
  try {
    dispatch(context, {"Factor.refactor"}, [&](const auto& backend) {
      backend.await_users(&state);
      const auto matrix = on_structure_of(backend, state.analysis, a);
      judged(context, a, state.options);
      factorise(backend, state.cholesky, *matrix, Definiteness::kUnknown, [&] {
        state.matrix = matrix;
        spoil(std::make_exception_ptr(std::runtime_error(
            "the last refactor did not finish: there is no factor until one succeeds")));
      });
    });
    require_success(state.cholesky, state.options);
  } catch (const NotPositiveDefiniteError&) {
    spoil(std::current_exception());
    throw;
  }
  state.failure = nullptr;
}

double Factor::logdet() const {
  state_->require_single("a logdet that is one number");
  const auto held = state_->usable();
  return state_->cholesky.logdets[0];
}

void Factor::logdet(const Context& context, const AnyView<double>& out) const {
  const auto held = state_->usable(context);
  write_members(context, batch(), out, [&](index_t i) { return state_->cholesky.logdets[i]; });
}

void Factor::failed(const Context& context, const AnyView<bool>& out) const {
  require_device("the factor", device(), context);
  const auto held = state_->lock.for_reading();
  write_members(context, batch(), out, [&](index_t i) {
    return state_->failure != nullptr || std::isnan(state_->cholesky.logdets[i]);
  });
}

Columns Factor::lower(const Context& context, double negligible) const {
  state_->require_single("L");
  const auto held = state_->usable(context);
  Columns columns;
  dispatch(context, {"Factor.L"}, [&](const auto& backend) {
    columns = columns_of(backend, state_->cholesky, analysis().state().places.data(), negligible);
  });
  return columns;
}

Entries Factor::matrix(const Context& context) const {
  const auto held = state_->usable(context);
  Entries entries;
  dispatch(context, {"Factor.matrix"},
           [&](const auto& backend) { entries = lower_triangle(backend, *state_->matrix); });
  return entries;
}

const Analysis& Factor::analysis() const { return state_->analysis; }

index_t Factor::revision() const { return state_->revision; }

const Shape& Factor::batch() const { return state_->batch; }

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE_FOR(I, T)                                                                 \
  template void Factor::solve_backward(const Context&, const Pattern<I>&, const AnyView<const T>&, \
                                       const AnyView<const T>&, const AnyView<T>&) const
#define ZONO_INSTANTIATE(T)                                                                        \
  template void Factor::solve(const Context&, const AnyView<const T>&, const AnyView<T>&, Half)    \
      const;                                                                                       \
  template void Factor::solve_backward(const Context&, const AnyView<const T>&, const AnyView<T>&, \
                                       Half) const;                                                \
  ZONO_INSTANTIATE_FOR(std::int32_t, T);                                                           \
  ZONO_INSTANTIATE_FOR(std::int64_t, T)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::sparse
