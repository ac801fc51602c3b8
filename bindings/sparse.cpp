#include "bindings.hpp"

namespace zono::bindings {
namespace {

using sparse::Factor;
using sparse::Matrix;

template <class T>
View<T, 1> flat(const Context& context, const nb::ndarray<T>& array) {
  if (array.ndim() != 1) {
    throw std::invalid_argument("the indices and values of A must be flat arrays");
  }
  const AnyView<T> any = view(context, array);
  return {any.data(), {any.extent(0)}, {any.strides()[0]}};
}

/// Of either width. An overload for each would not do: one that is tried in vain uses up the DLPack
/// capsules among the arguments that it has matched.
using Indices = nb::ndarray<nb::ro>;

/// All of a pattern but its arrays.
struct Storage {
  sparse::Format format;
  index_t size;
  sparse::Triangle triangle;

  /// Returns `use(pattern)`.
  template <class Use>
  auto with(const Context& context, const Indices& outer, const Indices& inner,
            const Use& use) const {
    const auto as = [&]<Integer I>(I /*width*/) {
      if (outer.dtype() != nb::dtype<I>() || inner.dtype() != nb::dtype<I>()) {
        throw nb::type_error("the indices of A must both be int32 or both be int64");
      }
      return use(sparse::Pattern<I>{format, size, flat(context, Input<I>(outer)),
                                    flat(context, Input<I>(inner)), triangle});
    };
    return outer.itemsize() == sizeof(std::int32_t) ? as(std::int32_t{}) : as(std::int64_t{});
  }
};

template <Real T>
Matrix read(const Context& context, const Input<T>& values, const Indices& outer,
            const Indices& inner, const Storage& storage) {
  return storage.with(context, outer, inner, [&](const auto& pattern) {
    return Matrix(context, pattern, flat(context, values));
  });
}

template <Real T>
void entry_gradients(const Context& context, const Input<T>& d_b, const Input<T>& x,
                     const Indices& outer, const Indices& inner, const Output<T>& d_values,
                     const Storage& storage) {
  storage.with(context, outer, inner, [&](const auto& pattern) {
    sparse::solve_backward(context, pattern, view(context, d_b), view(context, x),
                           flat(context, d_values));
  });
}

template <Real T>
std::optional<Factor> solve(const Context& context, const Input<T>& b, const Output<T>& x,
                            const Matrix& a, const sparse::Options& options) {
  return sparse::solve(context, a, view(context, b), view(context, x), options);
}

template <Real T>
void substitute(const Factor& factor, const Context& context, const Input<T>& b,
                const Output<T>& x) {
  factor.solve(context, view(context, b), view(context, x));
}

template <Real T>
void substitute_backward(const Factor& factor, const Context& context, const Input<T>& grad,
                         const Output<T>& d_b) {
  factor.solve_backward(context, view(context, grad), view(context, d_b));
}

template <Real T>
void bind(nb::module_& module, nb::class_<Factor>& factor) {
  module.def("read_matrix", read<T>, "context"_a, array_arg("values"), array_arg("outer"),
             array_arg("inner"), "storage"_a, ReleaseGil());
  module.def("entry_gradients", entry_gradients<T>, "context"_a, array_arg("d_b"), array_arg("x"),
             array_arg("outer"), array_arg("inner"), array_arg("d_values"), "storage"_a,
             ReleaseGil());
  module.def("solve", solve<T>, "context"_a, array_arg("b"), array_arg("x"), "a"_a, "options"_a,
             ReleaseGil());
  factor.def("solve", substitute<T>, "context"_a, array_arg("b"), array_arg("x"), ReleaseGil());
  factor.def("solve_backward", substitute_backward<T>, "context"_a, array_arg("grad"),
             array_arg("d_b"), ReleaseGil());
}

}  // namespace

void bind_sparse(nb::module_& module) {
  using sparse::Format, sparse::Method, sparse::Triangle;
  nb::enum_<Format>(module, "Format")
      .value("csr", Format::kCsr)
      .value("csc", Format::kCsc)
      .value("coo", Format::kCoo);
  nb::enum_<Triangle>(module, "Triangle")
      .value("both", Triangle::kBoth)
      .value("lower", Triangle::kLower)
      .value("upper", Triangle::kUpper);
  nb::enum_<Method>(module, "Method")
      .value("auto", Method::kAuto)
      .value("cholesky", Method::kCholesky)
      .value("cg", Method::kCg);
  nb::class_<Storage>(module, "Storage").def(nb::init<Format, index_t, Triangle>());
  nb::class_<sparse::Options>(module, "SolveOptions")
      .def(nb::init<Method, Shape, std::optional<double>>(), "method"_a, "grid"_a, "rtol"_a.none());
  nb::class_<Matrix>(module, "Matrix").def_prop_ro("size", &Matrix::size);

  nb::class_<Factor> factor(module, "Factor");
  factor.def("refactor", &Factor::refactor, ReleaseGil())
      .def("logdet", &Factor::logdet, ReleaseGil())
      .def_prop_ro("num_entries", &Factor::num_entries)
      .def_prop_ro("revision", &Factor::revision)
      .def_prop_ro("size", &Factor::size);
  module.def(
      "cholesky",
      [](const Context& context, const Matrix& a, const Shape& grid) {
        return Factor(context, a, grid);
      },
      ReleaseGil());
  bind<float>(module, factor);
  bind<double>(module, factor);
}

}  // namespace zono::bindings
