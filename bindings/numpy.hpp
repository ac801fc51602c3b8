#pragma once

// NumPy's C interface, in the form that NumPy 1.26 has too. module.cpp loads it.

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL zono_numpy_table
#ifndef ZONO_LOADS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/ndarrayobject.h>

#include <array>
#include <span>

#include "ops/table.hpp"

namespace zono::bindings {

/// In the order of `ops::Type`.
constexpr std::array<int, 5> kNumpyTypes = {NPY_BOOL, NPY_FLOAT32, NPY_FLOAT64, NPY_INT32,
                                            NPY_INT64};

inline PyArrayObject* as_numpy(nanobind::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

/// NumPy allocates the memory, unless that is given.
inline nanobind::object new_numpy(std::span<const index_t> shape, ops::Type type,
                                  void* data = nullptr) {
  PyObject* const array = PyArray_New(&PyArray_Type, static_cast<int>(shape.size()), shape.data(),
                                      kNumpyTypes[static_cast<int>(type)], nullptr, data, 0,
                                      data == nullptr ? 0 : NPY_ARRAY_CARRAY, nullptr);
  return array != nullptr ? nanobind::steal(array) : throw nanobind::python_error();
}

}  // namespace zono::bindings
