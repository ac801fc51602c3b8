// The public functions that take a matrix as the caller stores it.

#include "sparse/front_end.hpp"

namespace zono::sparse {
namespace {

template <Integer I>
void require_pattern(const Pattern<I>& pattern, index_t values) {
  const index_t entries = pattern.inner.extent(0);
  if (pattern.size < 0 || pattern.size > kMaxCount || entries > kMaxCount) {
    throw_invalid("A has ", pattern.size, " rows and ", entries,
                  " entries, but the limit of each is 2^31 - 1 = ", kMaxCount);
  }
  const bool is_compressed = pattern.format != Format::kCoo;
  const index_t outer = is_compressed ? pattern.size + 1 : entries;
  if (pattern.outer.extent(0) != outer) {
    throw_invalid("A must have ", outer, is_compressed ? " index pointers" : " row indices",
                  ", not ", pattern.outer.extent(0));
  }
  if (values != entries) {
    throw_invalid("A has ", entries, " indices, but ", values, " values");
  }
}

template <class AnyCall, Element T>
const T* contiguous(AnyCall& call, const AnyView<const T>& view) {
  return call.input("A", view, Layout(view.shape())).data;
}

template <class AnyCall, Integer I>
Stored read_pattern(AnyCall& call, const Pattern<I>& pattern) {
  return {.format = pattern.format,
          .size = pattern.size,
          .entries = pattern.inner.extent(0),
          .outer = contiguous(call, AnyView<const I>(pattern.outer)),
          .inner = contiguous(call, AnyView<const I>(pattern.inner)),
          .triangle = pattern.triangle};
}

}  // namespace

template <Integer I, Real T>
Matrix::Matrix(const Context& context, const Pattern<I>& pattern, View<const T, 1> values) {
  require_pattern(pattern, values.extent(0));
  run_call(context, {"reading a sparse matrix"}, [&](auto& call) {
    Reading reading = read(call.backend(), read_pattern(call, pattern),
                           contiguous(call, AnyView<const T>(values)));
    state_ = std::make_shared<const State>(State{std::move(reading), context.device});
  });
}

index_t Matrix::size() const { return state_->matrix.size(); }

Device Matrix::device() const { return state_->device; }

template <Integer I, Real T>
void solve_backward(const Context& context, const Pattern<I>& pattern, const AnyView<const T>& d_b,
                    const AnyView<const T>& x, View<T, 1> d_values) {
  require_pattern(pattern, d_values.extent(0));
  const index_t columns = columns_of("X", x.shape(), pattern.size);
  require_shape("d_b", d_b.shape(), x.shape());
  run_call(context, {"sparse.solve", Needs::kWaits, Direction::kBackward}, [&](auto& call) {
    const Layout of_x(x.shape());
    const Shape entries = {d_values.extent(0)};
    const Input<T> gradient = call.input("d_b", d_b, of_x);
    const Input<T> solution = call.input("X", x, of_x);
    for (const Input<T>& input : {gradient, solution}) {
      check_finite(call.backend(), input, product(x.shape()));
    }
    pull_back(call.backend(), read_pattern(call, pattern),
              {.d_b = gradient.data,
               .x = solution.data,
               .columns = columns,
               .d_values = call.output("d_values", AnyView<T>(d_values), Layout(entries)),
               .overflow = overflow_check(call, "gradient", entries)});
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in parentheses.
#define ZONO_INSTANTIATE(I, T)                                                             \
  template Matrix::Matrix(const Context&, const Pattern<I>&, View<const T, 1>);            \
  template void solve_backward(const Context&, const Pattern<I>&, const AnyView<const T>&, \
                               const AnyView<const T>&, View<T, 1>)
// NOLINTEND(bugprone-macro-parentheses)

ZONO_INSTANTIATE(std::int32_t, float);
ZONO_INSTANTIATE(std::int32_t, double);
ZONO_INSTANTIATE(std::int64_t, float);
ZONO_INSTANTIATE(std::int64_t, double);

}  // namespace zono::sparse
