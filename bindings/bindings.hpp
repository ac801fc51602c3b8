#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "ops/table.hpp"

namespace zono::bindings {

namespace nb = nanobind;

/// What Python does for native code, where arguments are not in the form that it reads by itself.
/// zono/_table.py hands these over, and they are never released.
struct Callbacks {
  nb::handle numpy_kind;
  nb::handle kind_of;
  nb::handle inspected;
  nb::handle plain_option;
  nb::handle share_cores;
};

inline Callbacks callbacks;

/// Whether this thread is inside `deferred_errors`.
inline thread_local bool defers_errors = false;

/// NumPy's names, in the order of `ops::Type`.
constexpr std::array kTypeNames = {"bool", "float32", "float64", "int32", "int64", "object"};

inline const char* name_of(ops::Type type) { return kTypeNames[static_cast<int>(type)]; }

/// For a name that every call looks up. It is never released.
inline nb::handle interned(const char* text) { return PyUnicode_InternFromString(text); }

template <class Item>
nb::object tuple_of(index_t count, const Item& item) {
  nb::object tuple = nb::steal(PyTuple_New(count));
  for (index_t place = 0; place < count; ++place) {
    PyTuple_SetItem(tuple.ptr(), place, item(place).release().ptr());
  }
  return tuple;
}

/// Reads those of a call's arguments that follow its operands.
std::vector<ops::Value> read_options(const ops::Entry& entry, const nb::tuple& arguments);

nb::object to_python(ops::Value value);

/// Where to compute on arrays that lie at `home`, if the caller has asked for a device or not.
Device choose_device(Device home, const char* asked);

/// How a call stands to autograd.
struct Training {
  bool is_asynchronous = false;
  ops::Object* tape = nullptr;
  index_t wanted = 0;
};

/// Settles the kind, precision and device of a call, allocates its results and runs it.
nb::object call(const ops::Entry& entry, const nb::tuple& arguments, const Training& training = {});

/// A bit for each operand that requires a gradient. Nothing unless all arrays are PyTorch's plain
/// tensors, or NumPy's beside those that require none, and PyTorch need not see the call.
std::optional<index_t> wanted_if_plain(const ops::Entry& entry, const nb::tuple& arguments);

/// An uninitialised tensor of the class of another, which lies on `device`, and its address.
std::pair<nb::object, void*> new_tensor(nb::handle like, Device device, const Shape& shape,
                                        ops::Type type);

/// The interrupt hook of calls from Python.
void raise_pending_signal();

void bind_table(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_xla(nb::module_& module);

}  // namespace zono::bindings
