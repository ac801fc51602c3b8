#include <bit>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <memory>

#include "bindings.hpp"

namespace zono::bindings {
namespace {

void raise_pending_signal() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

nb::object error_type(const char* name) { return nb::module_::import_("zono._errors").attr(name); }

/// nanobind's own rules give `ValueError` and `MemoryError`.
void translate_exception(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const DeviceError& error) {
    PyErr_SetString(error_type("DeviceError").ptr(), error.what());
  } catch (const CompileError& error) {
    PyErr_SetString(error_type("CompileError").ptr(), error.what());
  } catch (const ConvergenceError& error) {
    PyErr_SetString(error_type("ConvergenceError").ptr(), error.what());
  } catch (const NotPositiveDefiniteError& error) {
    const nb::object type = error_type("NotPositiveDefiniteError");
    PyErr_SetObject(type.ptr(), type(error.what(), error.index()).ptr());
  }
}

nb::dlpack::dtype element_type(const std::string& name) {
  if (name.starts_with("float")) {
    return name == "float32" ? nb::dtype<float>() : nb::dtype<double>();
  }
  return name == "int32" ? nb::dtype<std::int32_t>() : nb::dtype<std::int64_t>();
}

/// Hands a buffer to Python as an array.
nb::ndarray<nb::array_api> as_array(const Context& context, Buffer buffer, const Shape& shape,
                                    const index_t* strides, nb::dlpack::dtype type) {
  void* data = buffer.data();
  const nb::capsule owner(new Buffer(std::move(buffer)),
                          [](void* owned) noexcept { delete static_cast<Buffer*>(owned); });
  const std::vector<std::size_t> extents(shape.begin(), shape.end());
  const bool is_cuda = context.device.is_cuda();
  return {data,
          extents.size(),
          extents.data(),
          owner,
          strides,
          type,
          is_cuda ? nb::device::cuda::value : nb::device::cpu::value,
          is_cuda ? context.device.cuda_index() : 0};
}

/// Memory on the context's device, for arrays whose own library cannot provide it there.
nb::ndarray<nb::array_api> empty(const Context& context, const Shape& shape,
                                 const std::string& type_name) {
  const nb::dlpack::dtype type = element_type(type_name);
  return as_array(context, Buffer(context, shape, type.bits / 8), shape, nullptr, type);
}

/// Bytes for a result on the host, which return to the pool when Python drops them.
nb::ndarray<nb::array_api> pooled_bytes(index_t count) {
  return as_array(Context(), Buffer::lasting_on_host(count), {count}, nullptr,
                  nb::dtype<std::uint8_t>());
}

/// A copy on the context's device, broadcast to `shape`, which has as many axes.
nb::ndarray<nb::array_api> upload(const Context& context,
                                  const nb::ndarray<nb::ro, nb::c_contig>& host,
                                  const Shape& shape) {
  const Shape own(host.shape_ptr(), host.shape_ptr() + host.ndim());
  Shape strides = AnyView<const float>(nullptr, own).strides();
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    strides[axis] *= own[axis] == shape.at(axis) ? 1 : 0;
  }
  Buffer buffer;
  {
    const nb::gil_scoped_release released;
    buffer = Buffer(context, own, host.itemsize());
    transfer(context, host.data(), buffer.data(), host.nbytes());
  }
  return as_array(context, std::move(buffer), shape, strides.data(), host.dtype());
}

void transfer_array(const Context& context, const nb::ndarray<nb::ro, nb::c_contig>& from,
                    const nb::ndarray<nb::c_contig>& to) {
  if (from.nbytes() != to.nbytes()) {
    throw std::invalid_argument("a transfer needs arrays of one size");
  }
  transfer(context, from.data(), to.data(), from.nbytes());
}

}  // namespace

void bind_core(nb::module_& module) {
  nb::register_exception_translator(translate_exception);

  nb::class_<Context>(module, "Context")
      .def(
          "__init__",
          [](Context* self, const std::string& device, std::uintptr_t stream, bool asynchronous) {
            // Array libraries give streams as integers.
            new (self) Context{Device(device), std::bit_cast<void*>(stream), raise_pending_signal,
                               asynchronous};
          },
          "device"_a, "stream"_a, "asynchronous"_a);
  nb::class_<Tape>(module, "Tape").def(nb::init<>());

  module.def("device_variable", [] {
    const char* name = std::getenv("ZONO_DEVICE");  // `os.environ` takes a tenth of a small call.
    return name == nullptr ? "" : name;
  });
  module.def("device_name", [](const std::string& device) { return Device(device).name(); });
  module.def(
      "devices",
      [] {
        std::vector<std::string> names;
        for (const Device device : devices()) {
          names.push_back(device.name());
        }
        return names;
      },
      ReleaseGil());
  module.def(
      "describe", [](const std::string& device) { return describe(Device(device)); }, ReleaseGil());
  module.def("version", version);
  module.def("built_with_cuda", built_with_cuda);
  module.def("num_threads", num_threads);
  module.def("set_num_threads", set_num_threads);
  module.def("empty_cache", empty_cache, ReleaseGil());
  module.def("require_room", require_room);
  module.def("empty", empty);
  module.def("pooled_bytes", pooled_bytes);
  module.def("upload", upload, "context"_a, array_arg("host"), "shape"_a);
  module.def("transfer", transfer_array, "context"_a, array_arg("source"), array_arg("destination"),
             ReleaseGil());
}

}  // namespace zono::bindings
