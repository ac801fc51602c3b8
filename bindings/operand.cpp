#include "operand.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "numpy.hpp"

namespace zono::bindings {
namespace {

using ops::Type;

struct Library {
  nb::handle kind;
  const ExchangeTable* exchange = nullptr;
};

Library library_of(nb::handle array) {
  static auto& known = *new std::unordered_map<PyObject*, Library>();
  if (const auto found = known.find(array.type().ptr()); found != known.end()) {
    return found->second;
  }
  Library library{callbacks.kind_of(array).release()};
  if (const nb::object capsule = library.kind.attr("exchange_table"); !capsule.is_none()) {
    const auto* table = static_cast<const ExchangeTable*>(nb::borrow<nb::capsule>(capsule).data());
    library.exchange = table->major == 1 && table->describe != nullptr ? table : nullptr;
  }
  return known[array.type().inc_ref().ptr()] = library;
}

/// Looks a library's name for a type up in a list in the order of `Type`.
template <class Names, class Name>
std::optional<Type> type_among(const Names& names, Name name) {
  const auto* found = std::ranges::find(names, name);
  return found == names.end() ? std::optional<Type>() : static_cast<Type>(found - names.begin());
}

bool is_contiguous(const nb::dlpack::dltensor& tensor) {
  index_t step = 1;
  for (int axis = tensor.ndim - 1; axis >= 0 && tensor.strides != nullptr; --axis) {
    if (tensor.strides[axis] != step) {
      return false;
    }
    step *= tensor.shape[axis];
  }
  return true;
}

}  // namespace

void Operand::inspect(const ops::Slot& slot, nb::handle value) {
  argument_.is_given = !value.is_none() || !slot.is_optional;
  if (slot.type == Type::kObject) {
    argument_.object = &nb::cast<const ops::Object&>(value);
    argument_.shape = argument_.object->shape;
    device_ = argument_.object->device;
    precision_ = argument_.object->precision;
  } else if (argument_.is_given) {
    array_ = nb::borrow(value);
    if (!(PyArray_CheckExact(value.ptr()) ? read_numpy() : read_exchanged())) {
      ask_python(slot);
    }
  }
}

bool Operand::accept(std::optional<Type> type, void* data) {
  if (!type || data == nullptr) {
    return false;
  }
  argument_.type = *type;
  argument_.data = data;
  precision_ = type == Type::kBool || type == Type::kFloat32 ? Type::kFloat32 : Type::kFloat64;
  fits_int32_ = type == Type::kInt32;
  return true;
}

bool Operand::read_numpy() {
  PyArrayObject* const array = as_numpy(array_);
  const std::optional<Type> type = type_among(kNumpyTypes, PyArray_TYPE(array));
  if (!type || !PyArray_ISALIGNED(array) || PyArray_ISBYTESWAPPED(array)) {
    return false;
  }
  argument_.shape = std::span(PyArray_DIMS(array), PyArray_NDIM(array));
  if (!PyArray_IS_C_CONTIGUOUS(array)) {
    for (const index_t bytes : std::span(PyArray_STRIDES(array), PyArray_NDIM(array))) {
      strides_.push_back(bytes / PyArray_ITEMSIZE(array));
    }
    argument_.strides = strides_;
  }
  return accept(type, PyArray_DATA(array));
}

/// The table checks nothing, so zono/torch sends only tensors whose memory holds their values.
bool Operand::read_exchanged() {
  const Library library = library_of(array_);
  nb::dlpack::dltensor tensor;
  if (library.exchange == nullptr || library.exchange->describe(array_.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  const bool is_on_gpu = tensor.device.device_type == nb::device::cuda::value;
  const std::uintptr_t address = std::bit_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
  if ((!is_on_gpu && tensor.device.device_type != nb::device::cpu::value) ||
      address % std::max(tensor.dtype.bits / 8, 1) != 0) {
    return false;
  }
  kind_ = library.kind;
  exchange_ = library.exchange;
  device_ = is_on_gpu ? Device("cuda:" + std::to_string(tensor.device.device_id)) : Device();
  argument_.shape = shape_ = {tensor.shape, tensor.shape + tensor.ndim};
  if (!is_contiguous(tensor)) {
    argument_.strides = strides_ = {tensor.strides, tensor.strides + tensor.ndim};
  }
  return accept(type_among(kDtypes, tensor.dtype), std::bit_cast<void*>(address));
}

void Operand::ask_python(const ops::Slot& slot) {
  using Answer = std::tuple<nb::object, nb::str, Shape, nb::object, bool>;
  const nb::object answer = callbacks.inspected(slot.name, array_);
  auto [array, device, shape, precision, fits_int32] = nb::cast<Answer>(answer);
  array_ = std::move(array);
  const Library library = library_of(array_);
  kind_ = library.kind.is(callbacks.numpy_kind) ? nb::handle() : library.kind;
  exchange_ = library.exchange;
  device_ = Device(device.c_str());
  shape_ = std::move(shape);
  argument_ = {.is_given = true, .shape = shape_};
  if (!precision.is_none()) {
    precision_ =
        precision.equal(nb::str(name_of(Type::kFloat32))) ? Type::kFloat32 : Type::kFloat64;
  }
  fits_int32_ = fits_int32;
}

void Operand::prepare(const ops::Slot& slot, const Context& context) {
  if (!array_.is_valid()) {
    return;
  }
  const bool fits = slot.type == Type::kInt32 ? fits_int32_ : precision_ == slot.type;
  const Type type = fits ? slot.type : slot.wider.value_or(slot.type);
  const bool is_ready = argument_.type == type && device_ == context.device;
  argument_.type = type;
  if (is_ready || std::ranges::find(argument_.shape, 0) != argument_.shape.end()) {
    return;
  }
  const nb::handle kind = kind_.is_valid() ? kind_ : callbacks.numpy_kind;
  if (device_ == context.device) {
    hold(kind.attr("taken")(array_, name_of(type)));
    return;
  }
  const nb::object host = kind.attr("to_numpy")(kind.attr("converted")(array_, name_of(type)));
  context.device.is_cuda() ? hold_for_upload(host) : hold(host);
}

void Operand::hold(const nb::object& exported) {
  held_ = nb::cast<nb::ndarray<nb::ro>>(exported, /*convert=*/false);
  // An argument's memory is written only if it is a result.
  argument_.data = const_cast<void*>(held_.data());
  argument_.strides = std::span(held_.stride_ptr(), held_.ndim());
}

/// Only what a broadcast view repeats is sent, so that a size past a limit costs nothing.
void Operand::hold_for_upload(const nb::object& host) {
  hold(callbacks.numpy_kind.attr("unrepeated")(host));
  const std::span core(held_.shape_ptr(), held_.ndim());
  strides_ = AnyView<const float>(nullptr, to_shape(core)).strides();
  for (std::size_t axis = 0; axis < core.size(); ++axis) {
    strides_[axis] *= core[axis] == argument_.shape[axis] ? 1 : 0;
  }
  argument_.needs_upload = true;
  argument_.strides = strides_;
}

}  // namespace zono::bindings
