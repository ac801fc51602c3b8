// The only calls that bypass the table. A planner makes them with one NumPy row each, and they do
// so little that the table would add a fifth to a query, and double an addition.

#include "bindings.hpp"
#include "numpy.hpp"
#include "zono/se3.hpp"
#include "zono/so3.hpp"

namespace zono::bindings {
namespace {

using ops::Object, ops::Type;

constexpr index_t kMostNeighbours = 1000;

template <class Index, class Body>
bool with_index(const Object& object, const Body& body) {
  if (*object.type != typeid(Index)) {
    return false;
  }
  body(*static_cast<Index*>(object.value.get()));
  return true;
}

/// Calls `body(index, row)` if the index lies on the host, and the array is one of its rows, as
/// adjacent reals.
template <class Body>
bool with_row(const Object& object, nb::handle given, const Body& body) {
  PyArrayObject* const array = as_numpy(given);
  const bool is_flat =
      PyArray_CheckExact(given.ptr()) && PyArray_ISCARRAY_RO(array) && PyArray_NDIM(array) == 1;
  if (object.device.is_cuda() || !is_flat) {
    return false;
  }
  const index_t length = PyArray_DIM(array, 0);
  const auto run = [&]<Real U>(const U* data) {
    const AnyView<const U> row = View<const U, 1>(data, {length});
    const auto take = [&](auto& index) { body(index, row); };
    return (length == 4 && (with_index<so3::Index<float>>(object, take) ||
                            with_index<so3::Index<double>>(object, take))) ||
           (length == 7 && (with_index<se3::Index<float>>(object, take) ||
                            with_index<se3::Index<double>>(object, take)));
  };
  return (PyArray_TYPE(array) == NPY_FLOAT32 && run(static_cast<float*>(PyArray_DATA(array)))) ||
         (PyArray_TYPE(array) == NPY_FLOAT64 && run(static_cast<double*>(PyArray_DATA(array))));
}

nb::object query_row(const Object& object, nb::handle q, nb::handle count) {
  nb::object found = nb::none();
  if (index_t k = 0; nb::try_cast(count, k, /*convert=*/false) && k > 0 && k <= kMostNeighbours) {
    with_row(object, q,
             [&]<template <class> class Index, Real T, Real U>(Index<T>& index,
                                                               const AnyView<const U>& row) {
               const nb::object distances = new_numpy({&k, 1}, object.precision);
               const nb::object indices = new_numpy({&k, 1}, Type::kInt64);
               found = nb::make_tuple(distances, indices);
               const nb::gil_scoped_release released;
               index.template query<U>(
                   {.defer_errors = defers_errors}, row,
                   View<T, 1>(static_cast<T*>(PyArray_DATA(as_numpy(distances))), {k}),
                   View<index_t, 1>(static_cast<index_t*>(PyArray_DATA(as_numpy(indices))), {k}));
             });
  }
  return found;
}

bool add_row(const Object& object, nb::handle given) {
  return with_row(object, given, []<Real U>(auto& index, const AnyView<const U>& row) {
    const nb::gil_scoped_release released;
    index.template add<U>({.interrupt = raise_pending_signal}, row);
  });
}

}  // namespace

void bind_rows(nb::module_& module) {
  module.def("query_row", query_row, nb::arg("index"), nb::arg("q").none(), nb::arg("k").none(),
             nb::sig("def query_row(index: Object, q: object, k: int) -> tuple[typing.Any, "
                     "typing.Any] | None"));
  module.def("add_row", add_row, nb::arg("index"), nb::arg("row").none());
}

}  // namespace zono::bindings
