#pragma once

// What the public functions share.

#include <string>

#include "core/call/call.hpp"
#include "sparse/factor/cholesky.hpp"
#include "sparse/matrix/stored.hpp"
#include "sparse/sides.hpp"
#include "sparse/signatures.hpp"

namespace zono::sparse {

struct Matrix::State : Reading {
  Device device;
};

struct Analysis::State {
  Device device;
  std::shared_ptr<const Form> form;
  std::shared_ptr<const Symbolic> symbolic;

  /// Only for an order that was asked for: the place in it of each of our own positions.
  Array<std::int32_t, 1> places;
};

/// Throws unless an object that lies on `device` can be used in the context.
void require_device(const char* name, Device device, const Context& context);

void require_grid(const Shape& grid, index_t size);

/// Throws what can be told without factoring: a bad diagonal, and else asymmetry.
const Symmetric& judged(const Context& context, const Matrix& a, const FactorOptions& options = {});

/// For a result of this shape.
template <class AnyCall>
Check overflow_check(AnyCall& call, const char* result, const Shape& shape) {
  return call.check([=](index_t index) {
    const Shape at = Layout(shape).argument_index(index, static_cast<int>(shape.size()));
    throw_invalid("the ", result, " overflows at [", format_indices(at), "]");
  });
}

/// `whole` is the shape that both have once a batch is broadcast.
template <class AnyCall, Real T>
Sides read_sides(AnyCall& call, const char* name, const AnyView<const T>& b, const AnyView<T>& x,
                 const Shape& whole, index_t columns) {
  const Layout layout(whole);
  const Input<T> input = call.input(name, b, layout);
  return {.columns = columns,
          .b = input.data,
          .not_finite = input.check,
          .x = call.output("X", x, layout),
          .overflow = overflow_check(call, "solution", whole)};
}

void require_pattern(index_t size, Format format, index_t outer, index_t inner);

template <class AnyCall, Element T>
const T* contiguous(AnyCall& call, const AnyView<const T>& view) {
  return call.input("A", view, Layout(view.shape())).data;
}

template <class AnyCall, Integer I>
Stored read_pattern(AnyCall& call, const Pattern<I>& pattern) {
  require_pattern(pattern.size, pattern.format, pattern.outer.extent(0), pattern.inner.extent(0));
  return {{pattern.format, pattern.size, pattern.inner.extent(0), pattern.triangle},
          contiguous(call, AnyView<const I>(pattern.outer)),
          contiguous(call, AnyView<const I>(pattern.inner))};
}

template <class AnyCall, Real T>
EntryGradients entry_gradients(AnyCall& call, const Stored& stored, const Shape& batch,
                               const bool* failed, const AnyView<T>& d_values) {
  const Shape shape = joined(batch, {stored.entries});
  require_shape("d_values", d_values.shape(), shape);
  return {product(batch), failed, call.output("d_values", d_values, Layout(shape)),
          overflow_check(call, "gradient", shape)};
}

/// The gradients of a solve's stored entries. `failed` is as in `EntryGradients`, and belongs to
/// `factor`; both may be null.
template <Integer I, Real T>
void pull_back_solve(const Context& context, const Pattern<I>& pattern, const Shape& batch,
                     const void* factor, const bool* failed, const AnyView<const T>& d_b,
                     const AnyView<const T>& x, const AnyView<T>& d_values) {
  const index_t columns = count_columns("X", x.shape(), batch, pattern.size);
  require_shape("d_b", d_b.shape(), x.shape());
  require_shape("X", x.shape(), whole_shape(x.shape(), batch));
  run_call(context, {"sparse.solve", Needs::kWaits, Direction::kBackward}, [&](auto& call) {
    call.backend().use(factor);
    const Layout of_x(x.shape());
    const Input<T> gradient = call.input("d_b", d_b, of_x);
    const Input<T> solution = call.input("X", x, of_x);
    check_finite(call.backend(), gradient, product(x.shape()));
    check_finite(call.backend(), solution, failed == nullptr ? product(x.shape()) : 0);
    const Stored stored = read_pattern(call, pattern);
    pull_back_solution(call.backend(), stored, locate(call.backend(), stored), gradient.data,
                       solution.data, columns,
                       entry_gradients(call, stored, batch, failed, d_values));
  });
}

}  // namespace zono::sparse
