// One handler for XLA's foreign function interface, which serves every entry.
//
// Its buffers are the operands that are given and the results that are wanted, in their slots'
// types, and then perhaps one for a returned number. Its attributes are the options that are not
// None or empty, a choice by its index, and those whose names begin with "zono_".

#include <xla/ffi/api/c_api.h>

#include <algorithm>
#include <stdexcept>
#include <string_view>

#include "bindings.hpp"
#include "core/runtime/platform.hpp"
#include "zono/array.hpp"
#include "zono/errors.hpp"

namespace zono::bindings {
namespace {

using ops::Argument, ops::Entry, ops::Option, ops::Slot, ops::Value;

/// XLA's functions take a struct that begins with its own size.
template <class Arguments>
Arguments sized() {
  Arguments arguments{};
  arguments.struct_size = sizeof(Arguments);
  return arguments;
}

std::string_view text_of(const void* span) {
  const auto* bytes = static_cast<const XLA_FFI_ByteSpan*>(span);
  return {bytes->ptr, bytes->len};
}

class Frame {
 public:
  explicit Frame(const XLA_FFI_CallFrame& frame) : frame_(frame) {}

  /// Null if it is absent.
  const void* attribute(std::string_view name) const {
    const std::span names(frame_.attrs.names, frame_.attrs.size);
    const auto found = std::ranges::find(names, name, text_of);
    return found == names.end() ? nullptr : frame_.attrs.attrs[found - names.begin()];
  }

  template <class Number>
  Number number(std::string_view name) const {
    return *static_cast<const Number*>(static_cast<const XLA_FFI_Scalar*>(attribute(name))->value);
  }

  const Entry& entry() const {
    const std::deque<Entry>& all = ops::entries();
    const auto found = std::ranges::find(all, text_of(attribute("zono_entry")), &Entry::name);
    if (found == all.end()) {
      throw std::invalid_argument("the program calls a function that this release of Zono lacks");
    }
    return found->in(number<bool>("zono_is_wide") ? ops::Type::kFloat64 : ops::Type::kFloat32);
  }

  Value option(const Option& option) const {
    const void* const given = attribute(option.name);
    if (given == nullptr && option.is_optional) {
      return {};
    }
    switch (option.kind) {
      case Option::Kind::kFlag:
        return number<bool>(option.name);
      case Option::Kind::kNumber:
        return number<double>(option.name);
      case Option::Kind::kNumbers:
        return list<double>(given);
      case Option::Kind::kIntegers:
        return list<index_t>(given);
      case Option::Kind::kText:
        return std::string(text_of(given));
      default:
        return number<index_t>(option.name);
    }
  }

  /// `mask` has a bit for each slot that has a buffer.
  static std::vector<Argument> arguments(const std::vector<Slot>& slots, void* const* buffers,
                                         index_t mask) {
    std::vector<Argument> arguments(slots.size());
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if ((mask >> i & 1) != 0) {
        const auto* buffer = static_cast<const XLA_FFI_Buffer*>(*buffers++);
        arguments[i] = {true,
                        slots[i].wider.value_or(slots[i].type),
                        buffer->data,
                        std::span(buffer->dims, buffer->rank),
                        {}};
      }
    }
    return arguments;
  }

  void join_gpu(Context& context) const {
    auto ordinal = sized<XLA_FFI_DeviceOrdinal_Get_Args>();
    auto stream = sized<XLA_FFI_Stream_Get_Args>();
    ordinal.ctx = stream.ctx = frame_.ctx;
    if (failed(frame_.api->XLA_FFI_DeviceOrdinal_Get(&ordinal)) ||
        failed(frame_.api->XLA_FFI_Stream_Get(&stream))) {
      throw DeviceError("XLA has no stream for the call");
    }
    context.device = Device("cuda:" + std::to_string(ordinal.device_ordinal));
    context.stream = stream.stream;
    context.checks_addresses = false;  // XLA has placed the buffers.
    context.allocator = [this](std::size_t bytes) {
      return throwing_in_library([&] { return borrow(bytes); });
    };
  }

 private:
  template <class Number>
  static std::vector<Number> list(const void* given) {
    const auto* array = static_cast<const XLA_FFI_Array*>(given);
    const auto* first = array == nullptr ? nullptr : static_cast<const Number*>(array->data);
    return first == nullptr ? std::vector<Number>() : std::vector(first, first + array->size);
  }

  bool failed(XLA_FFI_Error* error) const {
    if (error != nullptr) {
      auto destroy = sized<XLA_FFI_Error_Destroy_Args>();
      destroy.error = error;
      frame_.api->XLA_FFI_Error_Destroy(&destroy);
    }
    return error != nullptr;
  }

  std::shared_ptr<void> borrow(std::size_t bytes) const {
    auto request = sized<XLA_FFI_DeviceMemory_Allocate_Args>();
    request.ctx = frame_.ctx;
    request.size = bytes;
    request.alignment = 16;  // XLA takes no more, though its GPU blocks begin at multiples of 256.
    if (failed(frame_.api->XLA_FFI_DeviceMemory_Allocate(&request))) {
      throw MemoryError("XLA has no " + std::to_string(bytes) + " bytes of scratch memory");
    }
    const auto give_back = [this, bytes](void* data) {
      auto loan = sized<XLA_FFI_DeviceMemory_Free_Args>();
      loan.ctx = frame_.ctx;
      loan.size = bytes;
      loan.data = data;
      failed(frame_.api->XLA_FFI_DeviceMemory_Free(&loan));
    };
    return {request.data, give_back};
  }

  const XLA_FFI_CallFrame& frame_;
};

void execute(const XLA_FFI_CallFrame& given, bool is_on_gpu) {
  const Frame frame(given);
  const Entry& entry = frame.entry();
  Context context{.asynchronous = frame.number<bool>("zono_is_training"),
                  .defer_errors = frame.number<bool>("zono_defers_errors")};
  if (is_on_gpu) {
    frame.join_gpu(context);
  }
  const std::vector<Argument> operands =
      Frame::arguments(entry.operands, given.args.args, frame.number<index_t>("zono_operands"));
  const std::vector<Argument> results =
      Frame::arguments(entry.results, given.rets.rets, frame.number<index_t>("zono_results"));
  std::vector<GivenShape> shapes(operands.size());
  std::ranges::transform(operands, shapes.begin(), [](const Argument& operand) {
    return operand.is_given ? GivenShape(operand.shape) : std::nullopt;
  });
  std::vector<Value> options(entry.options.size());
  std::ranges::transform(entry.options, options.begin(),
                         [&](const Option& option) { return frame.option(option); });

  ops::Plan plan = entry.plan(shapes, options);
  const Value value = entry.run(plan, {context, operands, results, ops::Allocate()});
  if (entry.returns_number) {
    const auto* last = static_cast<const XLA_FFI_Buffer*>(given.rets.rets[given.rets.size - 1]);
    transfer(context, &std::get<double>(value), last->data, sizeof(double));
  }
}

/// XLA first asks which version of its interface a handler was built for.
bool answer_metadata(const XLA_FFI_CallFrame& frame) {
  if (frame.extension_start == nullptr ||
      frame.extension_start->type != XLA_FFI_Extension_Metadata) {
    return false;
  }
  XLA_FFI_Metadata& metadata =
      *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame.extension_start)->metadata;
  metadata.api_version = {sizeof(XLA_FFI_Api_Version), nullptr, XLA_FFI_API_MAJOR,
                          XLA_FFI_API_MINOR};
  metadata.traits = 0;
  return true;
}

template <bool kIsOnGpu>
XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame) {
  const auto error_of = [&](XLA_FFI_Error_Code code, const std::exception& exception) {
    auto error = sized<XLA_FFI_Error_Create_Args>();
    error.message = exception.what();
    error.errc = code;
    return frame->api->XLA_FFI_Error_Create(&error);
  };
  try {
    if (!answer_metadata(*frame)) {
      execute(*frame, kIsOnGpu);
    }
    return nullptr;
  } catch (const std::logic_error& exception) {
    return error_of(XLA_FFI_Error_Code_INVALID_ARGUMENT, exception);
  } catch (const std::bad_alloc& exception) {
    return error_of(XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, exception);
  } catch (const std::exception& exception) {
    return error_of(XLA_FFI_Error_Code_INTERNAL, exception);
  }
}

}  // namespace

void bind_xla(nb::module_& module) {
  module.def("xla_handler", [](bool is_on_gpu) -> nb::object {
    return nb::capsule(reinterpret_cast<void*>(is_on_gpu ? handle<true> : handle<false>));
  });
}

}  // namespace zono::bindings
