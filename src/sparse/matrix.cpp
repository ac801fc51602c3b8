// The public functions that take a matrix as the caller stores it.

#include "sparse/front_end.hpp"

namespace zono::sparse {
namespace {

Shape batch_of(const Shape& values, index_t entries) {
  if (values.empty() || values.back() != entries) {
    throw_invalid("A stores ", entries, " entries, so its values must have shape (..., ", entries,
                  "), not ", format_shape(values));
  }
  return without_last(values, 1);
}

}  // namespace

template <Integer I, Real T>
Matrix::Matrix(const Context& context, const Pattern<I>& pattern, const AnyView<const T>& values,
               const Analysis* like) {
  run_call(context, {"reading a sparse matrix"}, [&](auto& call) {
    const Stored stored = read_pattern(call, pattern);
    const Shape batch = batch_of(values.shape(), stored.entries);
    const bool is_known = like != nullptr && like->device() == context.device &&
                          has_form(call.backend(), stored, *like->state().form);
    auto form = is_known ? like->state().form : form_of(call.backend(), stored);
    state_ = std::make_shared<const State>(State{
        read(call.backend(), std::move(form), contiguous(call, values), batch), context.device});
  });
}

template <Real T>
Matrix::Matrix(const Context& context, const Analysis& analysis, const AnyView<const T>& values) {
  require_device("the analysis", analysis.device(), context);
  const std::shared_ptr<const Form>& form = analysis.state().form;
  const Shape batch = batch_of(values.shape(), form->convention.entries);
  run_call(context, {"reading a sparse matrix"}, [&](auto& call) {
    state_ = std::make_shared<const State>(
        State{read(call.backend(), form, contiguous(call, values), batch), context.device});
  });
}

index_t Matrix::size() const { return state_->matrix->size(); }

Device Matrix::device() const { return state_->device; }

const Shape& Matrix::batch() const { return state_->matrix->batch; }

template <Integer I, Real T>
void solve_backward(const Context& context, const Pattern<I>& pattern, const AnyView<const T>& d_b,
                    const AnyView<const T>& x, View<T, 1> d_values) {
  pull_back_solve(context, pattern, {}, nullptr, nullptr, d_b, x, AnyView<T>(d_values));
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE(I, T)                                                             \
  template Matrix::Matrix(const Context&, const Pattern<I>&, const AnyView<const T>&,      \
                          const Analysis*);                                                \
  template void solve_backward(const Context&, const Pattern<I>&, const AnyView<const T>&, \
                               const AnyView<const T>&, View<T, 1>)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(std::int32_t, float);
ZONO_INSTANTIATE(std::int32_t, double);
ZONO_INSTANTIATE(std::int64_t, float);
ZONO_INSTANTIATE(std::int64_t, double);

template Matrix::Matrix(const Context&, const Analysis&, const AnyView<const float>&);
template Matrix::Matrix(const Context&, const Analysis&, const AnyView<const double>&);

}  // namespace zono::sparse
