#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "bindings.hpp"
#include "exchange.hpp"
#include "zono/array.hpp"

namespace zono::bindings {

/// In the order of `ops::Type`.
constexpr std::array kDtypes = {nb::dtype<bool>(), nb::dtype<float>(), nb::dtype<double>(),
                                nb::dtype<std::int32_t>(), nb::dtype<std::int64_t>()};

inline nb::dlpack::dtype dtype_of(ops::Type type) { return kDtypes[static_cast<int>(type)]; }

/// One of a call's arrays or objects, on its way to being an argument.
class Operand {
 public:
  /// Finds out what the value is, and refuses what no call takes. It copies no array.
  void inspect(const ops::Slot& slot, nb::handle value);

  /// Converts an array and readies it for moving, unless it has the slot's type and lies on the
  /// context's device.
  void prepare(const ops::Slot& slot, const Context& context);

  const ops::Argument& argument() const { return argument_; }
  nb::handle array() const { return array_; }
  Device device() const { return device_; }

  /// An instance of a class in zono/_kinds.py; null for NumPy's arrays and for objects.
  nb::handle foreign_kind() const { return kind_; }
  const ExchangeTable* exchange() const { return exchange_; }

  /// The precision that it asks for. Lists ask for none.
  std::optional<ops::Type> precision() const { return precision_; }

 private:
  bool read_numpy();
  bool read_exchanged();
  bool accept(std::optional<ops::Type> type, void* data);
  void ask_python(const ops::Slot& slot);
  void hold(const nb::object& exported);
  void hold_for_upload(const nb::object& host);

  ops::Argument argument_;
  nb::object array_;
  nb::handle kind_;
  const ExchangeTable* exchange_ = nullptr;
  Device device_;
  std::optional<ops::Type> precision_;
  bool fits_int32_ = false;

  // Whichever of these the argument points to.
  nb::ndarray<nb::ro> held_;
  Shape shape_;
  Shape strides_;
};

}  // namespace zono::bindings
