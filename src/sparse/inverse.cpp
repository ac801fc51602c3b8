// The methods of the public `Factor` that need the inverse.

#include "sparse/inverse/inverse.hpp"

#include "sparse/factor_state.hpp"

namespace zono::sparse {
namespace {

void require_cholesky(const char* method, const FactorOptions& options) {
  if (options.decomposition != Decomposition::kCholesky) {
    throw_invalid(method, " needs a Cholesky factor, not that of ldl");
  }
}

template <class AnyCall, Real T>
void write_inverse(AnyCall& call, const Cholesky& cholesky, const Pairs& pairs, const Shape& shape,
                   const AnyView<T>& out) {
  require_shape("out", out.shape(), joined(cholesky.batch, shape));
  T* const data = call.output("out", out, Layout(out.shape()));
  inverse_at(call.backend(), cholesky, pairs, data, overflow_check(call, "inverse", out.shape()));
}

}  // namespace

template <Real T>
void Factor::inverse_diagonal(const Context& context, const AnyView<T>& out) const {
  require_cholesky("inverse_diagonal", state_->options);
  const auto held = state_->usable(context);
  run_call(context, {"Factor.inverse_diagonal", Needs::kWaits}, [&](auto& call) {
    const std::int32_t* const none = nullptr;
    write_inverse(call, state_->cholesky, {size(), none, none}, {size()}, out);
  });
}

template <Real T>
void Factor::inverse_entries(const Context& context, const AnyView<const std::int64_t>& rows,
                             const AnyView<const std::int64_t>& columns,
                             const AnyView<T>& out) const {
  require_cholesky("inverse_entries", state_->options);
  const Shape shape = shape_of_pairs(rows.shape(), columns.shape());
  const auto held = state_->usable(context);
  run_call(context, {"Factor.inverse_entries", Needs::kWaits}, [&](auto& call) {
    constexpr const char* kRule = "must be at least 0 and below n";
    const Input<std::int64_t> first = call.input("rows", rows, Layout(shape), kRule);
    const Input<std::int64_t> second = call.input("columns", columns, Layout(shape), kRule);
    write_inverse(call, state_->cholesky,
                  {product(shape), first.data, second.data, first.check, second.check}, shape, out);
  });
}

template <Integer I, Real T>
void Factor::logdet_backward(const Context& context, const Pattern<I>& pattern,
                             const AnyView<const T>& grad, const AnyView<T>& d_values) const {
  require_cholesky("the gradient of logdet", state_->options);
  require_shape("A", Shape(2, pattern.size), Shape(2, size()));
  require_shape("grad", grad.shape(), batch());
  const auto held = state_->usable(context);
  run_call(context, {"Factor.logdet", Needs::kWaits, Direction::kBackward}, [&](auto& call) {
    const auto& backend = call.backend();
    backend.use(state_.get());
    const Cholesky& cholesky = state_->cholesky;
    const Stored stored = read_pattern(call, pattern);
    const Places places = locate(backend, stored);
    auto inverse = backend.template allocate<double>(product({cholesky.members(), stored.entries}));
    inverse_at(backend, cholesky, {stored.entries, places.outer.data(), places.inner.data()},
               inverse.data(), {});
    pull_back_logdet(backend, stored, places, call.input("grad", grad, Layout(batch())).data,
                     inverse.data(),
                     entry_gradients(call, stored, batch(), cholesky.failed.data(), d_values));
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE_FOR(I, T)                                         \
  template void Factor::logdet_backward(const Context&, const Pattern<I>&, \
                                        const AnyView<const T>&, const AnyView<T>&) const
#define ZONO_INSTANTIATE(T)                                                                    \
  template void Factor::inverse_diagonal(const Context&, const AnyView<T>&) const;             \
  template void Factor::inverse_entries(const Context&, const AnyView<const std::int64_t>&,    \
                                        const AnyView<const std::int64_t>&, const AnyView<T>&) \
      const;                                                                                   \
  ZONO_INSTANTIATE_FOR(std::int32_t, T);                                                       \
  ZONO_INSTANTIATE_FOR(std::int64_t, T)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(float);
ZONO_INSTANTIATE(double);

}  // namespace zono::sparse
