#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "zono/zono.hpp"

namespace zono::bindings {

namespace nb = nanobind;
// NOLINTNEXTLINE(misc-unused-using-decls): every binding names its arguments.
using nb::literals::operator""_a;

/// Arrays of any rank and strides. Bind them with `array_arg`.
template <Element T>
using Input = nb::ndarray<const T>;
template <Element T>
using Output = nb::ndarray<T>;
template <Real T>
using MaybeInput = std::optional<Input<T>>;
template <Real T>
using MaybeOutput = std::optional<Output<T>>;

/// Without `noconvert`, an output of another type would be copied and the result lost.
inline auto array_arg(const char* name) { return nb::arg(name).noconvert(); }

using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

template <class T>
AnyView<T> view(const Context& context, const nb::ndarray<T>& array) {
  const bool is_on_host = array.device_type() == nb::device::cpu::value ||
                          array.device_type() == nb::device::cuda_host::value;
  if (is_on_host == context.device.is_cuda() && array.size() > 0) {
    throw std::invalid_argument("an array does not lie on " + context.device.name());
  }
  return {array.data(), Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          Shape(array.stride_ptr(), array.stride_ptr() + array.ndim())};
}

template <class T>
std::optional<AnyView<T>> view(const Context& context, const std::optional<nb::ndarray<T>>& array) {
  return array ? std::optional(view(context, *array)) : std::nullopt;
}

/// Copies a result whose size was not known beforehand.
template <class T, int N>
void deliver(const Context& context, const Array<T, N>& array, const Output<T>& out) {
  if (std::cmp_not_equal(out.size(), array.size())) {
    throw std::invalid_argument("a result needs an array of its own size");
  }
  array.download(context, view(context, out).data());
}

/// Python's handle on what a forward call recorded, of any kind and precision.
struct Tape {
  std::tuple<lattice::Tape<float>, lattice::Tape<double>, image::CrfTape<float>,
             image::CrfTape<double>>
      tapes;
};

template <Real T, class Kind = lattice::Tape<T>>
Kind* to_fill(Tape* tape) {
  return tape == nullptr ? nullptr : &std::get<Kind>(tape->tapes);
}

template <Real T, class Kind = lattice::Tape<T>>
Kind to_read(const Tape* tape) {
  return tape == nullptr ? Kind() : std::get<Kind>(tape->tapes);
}

void bind_core(nb::module_& module);
void bind_lattice(nb::module_& module);
void bind_voronoi(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_so3(nb::module_& module);
void bind_optimize(nb::module_& module);
void bind_image(nb::module_& module);
void bind_crf(nb::module_& module);
void bind_diffusion(nb::module_& module);
void bind_geodesic(nb::module_& module);
void bind_align(nb::module_& module);

}  // namespace zono::bindings
