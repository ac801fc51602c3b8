// The extension module: the table, errors, and the functions that take no operands.

#define ZONO_LOADS_NUMPY

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <utility>

#include "bindings.hpp"
#include "core/parallel/backend.hpp"
#include "core/runtime/late_library.hpp"
#include "core/runtime/platform.hpp"
#include "numpy.hpp"
#include "zono/zono.hpp"

namespace zono::bindings {
namespace {

using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

nb::object error_type(const char* name) { return nb::module_::import_("zono._errors").attr(name); }

void raise_in_member(const nb::object& error, const Shape& member) {
  error.attr("member") = nb::tuple(nb::cast(member));
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

/// nanobind's own rules give `ValueError` and `MemoryError`.
void translate_exception(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const DeviceError& error) {
    PyErr_SetString(error_type("DeviceError").ptr(), error.what());
  } catch (const CompileError& error) {
    PyErr_SetString(error_type("CompileError").ptr(), error.what());
  } catch (const align::AlignmentError& error) {
    PyErr_SetString(error_type("AlignmentError").ptr(), error.what());
  } catch (const ConvergenceError& error) {
    raise_in_member(error_type("ConvergenceError")(error.what()), error.member());
  } catch (const NotPositiveDefiniteError& error) {
    raise_in_member(error_type("NotPositiveDefiniteError")(error.what(), error.index()),
                    error.member());
  } catch (const InvalidMatrixError& error) {
    raise_in_member(nb::handle(PyExc_ValueError)(error.what()), error.member());
  }
}

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  for (const Device device : devices()) {
    names.push_back(device.name());
  }
  return names;
}

void bind_runtime(nb::module_& module) {
  module.def("version", version);
  module.def("built_with_cuda", built_with_cuda);
  module.def("describe_cuda", describe_cuda, ReleaseGil());
  module.def("devices", device_names, ReleaseGil());
  module.def("opencl_devices", optimize::opencl_devices, ReleaseGil());
  module.def(
      "describe", [](const std::string& device) { return describe(Device(device)); }, ReleaseGil());
  module.def(
      "choose_device",
      [](const std::string& home, const std::optional<std::string>& asked) {
        return choose_device(Device(home), asked ? asked->c_str() : nullptr).name();
      },
      nb::arg("home"), nb::arg("asked").none());
  module.def("num_threads", num_threads);
  module.def("set_num_threads", set_num_threads);
  module.def("empty_cache", empty_cache, ReleaseGil());
  module.def("require_room", require_room);
  module.def("set_library_folders", set_library_folders);
  module.def("raise_deferred", raise_deferred, ReleaseGil());
  module.def("exchange_deferring",
             [](bool defers) { return std::exchange(defers_errors, defers); });
  module.def("count_waits", [] { return waits_of_this_thread(); });

  module.attr("MAX_MEMBERS") = so3::Symmetry::kMaxMembers;
  module.def("explain_alignment", [](int reason, double source_size, double target_size) {
    const align::Alignment found{.reason = static_cast<align::Reason>(reason),
                                 .source_size = source_size,
                                 .target_size = target_size};
    return std::string(align::AlignmentError(found).what());
  });
  module.def("white_of", image::white_of);
  module.def(
      "fill_grid",
      [](const nb::ndarray<double, nb::shape<-1, 4>, nb::c_contig, nb::device::cpu>& out) {
        so3::grid({out.data(), {static_cast<index_t>(out.shape(0)), 4}});
      },
      nb::arg("out").noconvert(), nb::sig("def fill_grid(out: object) -> None"), ReleaseGil());
}

}  // namespace
}  // namespace zono::bindings

NB_MODULE(_zono, module) {
  if (PyArray_ImportNumPyAPI() != 0) {
    throw nanobind::python_error();
  }
  // Objects that are still alive at exit are the user's, not leaks.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(zono::bindings::translate_exception);
  zono::bindings::bind_runtime(module);
  zono::bindings::bind_table(module);
  zono::bindings::bind_rows(module);
  zono::bindings::bind_xla(module);
}
