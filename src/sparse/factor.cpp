// The public `Factor`.

#include <exception>
#include <shared_mutex>
#include <stdexcept>

#include "core/parallel/fair_lock.hpp"
#include "sparse/front_end.hpp"

namespace zono::sparse {

struct Factor::State {
  Device device;
  Cholesky cholesky;
  FairLock lock;
  std::atomic<index_t> revision = 0;

  /// Why the panels hold no factor, if they do not.
  std::exception_ptr failure;

  std::shared_lock<std::shared_mutex> usable() {
    auto held = lock.for_reading();
    if (failure) {
      std::rethrow_exception(failure);
    }
    return held;
  }

  template <Real T>
  void solve(const Context& context, const char* name, const AnyView<const T>& b,
             const AnyView<T>& x, Direction direction) {
    require_device("the factor", device, context);
    match_solve(shapes_of(Shape(2, cholesky.analysis.size()), b)).require_results(shapes_of(x));
    const auto held = usable();
    run_call(context, {"Factor.solve", Needs::kNoWait, direction}, [&](auto& call) {
      call.backend().use(this);
      substitute(call.backend(), cholesky, read_sides(call, name, b, x));
    });
  }
};

Factor::Factor(const Context& context, const Matrix& a, const Shape& grid)
    : state_(std::make_shared<State>()) {
  require_grid(grid, a.size());
  const Symmetric& matrix = judged(context, a);
  state_->device = context.device;
  try {
    dispatch(context, {"cholesky"}, [&](const auto& backend) {
      const Structure& structure = *matrix.structure;
      state_->cholesky = factorise(
          backend, matrix, dissect(backend, structure, find_stencil(backend, structure, grid)));
    });
  } catch (const MemoryError& error) {
    throw MemoryError(concatenate("the Cholesky factor of A does not fit (", error.what(),
                                  "); the method 'cg' of solve needs far less"));
  }
}

template <Real T>
void Factor::solve(const Context& context, const AnyView<const T>& b, const AnyView<T>& x) const {
  state_->solve(context, "B", b, x, Direction::kForward);
}

template <Real T>
void Factor::solve_backward(const Context& context, const AnyView<const T>& grad,
                            const AnyView<T>& d_b) const {
  state_->solve(context, "grad", grad, d_b, Direction::kBackward);
}

void Factor::refactor(const Context& context, const Matrix& a) {
  State& state = *state_;
  require_device("the factor", state.device, context);
  require_device("A", a.device(), context);
  require_shape("A", {a.size(), a.size()}, {size(), size()});
  const auto held = state.lock.for_writing();
  const auto spoil = [&](const std::exception_ptr& failure) {
    state.failure = failure;
    ++state.revision;
  };
  try {
    dispatch(context, {"Factor.refactor"}, [&](const auto& backend) {
      backend.await_users(&state);
      require_inside(backend, a.state().matrix, *state.cholesky.structure);
      refactorise(backend, state.cholesky, judged(context, a), [&] {
        spoil(std::make_exception_ptr(std::runtime_error(
            "the last refactor did not finish: there is no factor until one succeeds")));
      });
    });
  } catch (const NotPositiveDefiniteError&) {
    spoil(std::current_exception());
    throw;
  }
  state.failure = nullptr;
}

double Factor::logdet() const {
  const auto held = state_->usable();
  return state_->cholesky.logdet;
}

index_t Factor::num_entries() const { return state_->cholesky.panels.size(); }

index_t Factor::revision() const { return state_->revision; }

index_t Factor::size() const { return state_->cholesky.analysis.size(); }

Device Factor::device() const { return state_->device; }

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE(T)                                                                        \
  template void Factor::solve(const Context&, const AnyView<const T>&, const AnyView<T>&) const;   \
  template void Factor::solve_backward(const Context&, const AnyView<const T>&, const AnyView<T>&) \
      const
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::sparse
