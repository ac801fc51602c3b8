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

/// Throws unless an object that lies on `device` can be used in the context.
void require_device(const char* name, Device device, const Context& context);

void require_grid(const Shape& grid, index_t size);

/// The matrix, once it is known to have a positive diagonal and to be symmetric.
const Symmetric& judged(const Context& context, const Matrix& a);

/// The number of columns of a right-hand side.
index_t columns_of(const char* name, const Shape& shape, index_t size);

/// For a result of this shape.
template <class AnyCall>
Check overflow_check(AnyCall& call, const char* result, const Shape& shape) {
  return call.check([=](index_t index) {
    const Shape at = Layout(shape).argument_index(index, static_cast<int>(shape.size()));
    throw_invalid("the ", result, " overflows at [", format_indices(at), "]");
  });
}

template <class AnyCall, Real T>
Sides read_sides(AnyCall& call, const char* name, const AnyView<const T>& b, const AnyView<T>& x) {
  const Layout layout(b.shape());
  const Input<T> input = call.input(name, b, layout);
  return {.columns = b.rank() == 1 ? 1 : b.extent(1),
          .b = input.data,
          .not_finite = input.check,
          .x = call.output("X", x, layout),
          .overflow = overflow_check(call, "solution", b.shape())};
}

}  // namespace zono::sparse
