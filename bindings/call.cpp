// The one way from Python's arguments to an entry, and back.

#include <nanobind/stl/string.h>

#include <bit>
#include <cstdlib>

#include "core/runtime/platform.hpp"
#include "core/runtime/text.hpp"
#include "result.hpp"
#include "zono/errors.hpp"

namespace zono::bindings {
namespace {

using ops::Entry, ops::Type;

constexpr int kMaxOperands = Signature::kMaxParameters;

/// Python is asked only in a worker of PyTorch's `DataLoader`.
void share_cores_among_workers() {
  static const nb::handle module_name = interned("torch.utils.data._utils.worker");
  static const nb::handle info_name = interned("_worker_info");
  const nb::handle module = PyDict_GetItem(PyImport_GetModuleDict(), module_name.ptr());
  if (module.is_valid() && !nb::getattr(module, info_name, nb::none()).is_none()) {
    callbacks.share_cores();
  }
}

/// NumPy's arrays may stand beside any other kind.
Home home_of(const Entry& entry, std::span<const Operand> operands) {
  static const nb::handle model_name = interned("model_of");
  Home home;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands[i];
    const nb::handle kind = operand.foreign_kind();
    if (!kind.is_valid()) {
      continue;
    }
    if (!home.kind.is_valid()) {
      home = {kind, nb::borrow(operand.array()), operand.device(), operand.exchange()};
    } else if (!kind.is(home.kind)) {
      const nb::str message =
          nb::str("{} is from {}, but others are from {}")
              .format(entry.operands[i].name, kind.attr("name"), home.kind.attr("name"));
      throw nb::type_error(message.c_str());
    } else if (operand.device() != home.device) {
      throw_invalid(entry.operands[i].name, " lies on ", operand.device().name(),
                    ", but another array lies on ", home.device.name());
    } else if (const nb::object model_of = kind.attr(model_name); !model_of.is_none()) {
      home.like = model_of(home.like, operand.array());
    }
  }
  return home;
}

/// An object of one precision sets it. Else it is the widest asked for, or float64 if none is.
Type precision_of(const Entry& entry, std::span<const Operand> operands) {
  std::optional<Type> widest;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const ops::Object* object = operands[i].argument().object;
    const bool follows_precision = entry.operands[i].follows_precision;
    if (object != nullptr && follows_precision) {
      return object->precision;
    }
    if (object != nullptr || follows_precision) {
      widest = std::max(widest, operands[i].precision());
    }
  }
  return widest.value_or(Type::kFloat64);
}

class NativeCall {
 public:
  NativeCall(const Entry& entry, const nb::tuple& arguments)
      : options_(read_options(entry, arguments)), operands_(entry.operands.size()) {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      operands_[i].inspect(entry.operands[i], arguments[i]);
    }
    home_ = home_of(entry, operands_);
    precision_ = precision_of(entry, operands_);
    entry_ = &entry.in(precision_);
    context_.device = device();
    context_.interrupt = raise_pending_signal;
    context_.defer_errors = defers_errors;
    if (context_.device.is_cuda() && context_.device == home_.device) {
      join_library();
    }
  }

  nb::object run(const Training& training) {
    context_.asynchronous = training.is_asynchronous;
    try {
      return returned(compute(training));
    } catch (const nb::python_error& error) {
      if (home_.kind.is_valid() &&
          nb::cast<bool>(home_.kind.attr("is_out_of_memory")(error.value()))) {
        throw MemoryError(nb::str(error.value()).c_str());
      }
      throw;
    }
  }

 private:
  /// The arrays' own library has the stream, and perhaps the scratch.
  void join_library() {
    const ExchangeTable* const table = home_.exchange;
    if (table == nullptr) {
      const auto stream = nb::cast<std::uintptr_t>(home_.kind.attr("stream")(home_.like));
      context_.stream = std::bit_cast<void*>(stream);
      return;
    }
    if (table->current_stream(nb::device::cuda::value, home_.device.cuda_index(),
                              &context_.stream) != 0) {
      throw nb::python_error();
    }
    context_.checks_addresses = false;  // The table has told where each array lies.
    context_.allocator = [table, device = home_.device](std::size_t bytes) {
      return throwing_in_library([&] { return borrow_bytes(*table, device, bytes); });
    };
  }

  Device device() const {
    for (const Operand& operand : operands_) {
      if (operand.argument().object != nullptr) {
        return operand.device();
      }
    }
    const auto* asked = std::get_if<std::string>(&options_.end()[entry_->is_backward ? -2 : -1]);
    return choose_device(home_.device, asked == nullptr ? nullptr : asked->c_str());
  }

  bool is_wanted(const ops::Slot& result) const {
    return !entry_->is_backward ||
           ((std::get<index_t>(options_.back()) >> result.parameter & 1) != 0 &&
            operands_[result.parameter].argument().is_given);
  }

  /// Refuses what cannot fit before it allocates or converts anything.
  void list_results(const Match& match) {
    double bytes = 0;
    results_.reserve(entry_->results.size());
    for (const ops::Slot& slot : entry_->results) {
      if (is_wanted(slot)) {
        bytes += results_.emplace_back(match.shape(slot.parameter), slot.type).bytes();
      }
    }
    // Array libraries report sizes beyond counting as anything but lack of memory.
    if (!home_.device.is_cuda() || context_.device != home_.device || bytes > 0x1p60) {
      require_room(bytes);
    }
  }

  ops::Value compute(const Training& training) {
    std::array<GivenShape, kMaxOperands> shapes;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const ops::Argument& argument = operands_[i].argument();
      shapes[i] = argument.is_given ? GivenShape(argument.shape) : std::nullopt;
    }
    ops::Plan plan = entry_->plan(std::span(shapes).first(operands_.size()), options_);
    list_results(plan.match);

    std::array<ops::Argument, kMaxOperands> operands;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      operands_[i].prepare(entry_->operands[i], context_);
      operands[i] = operands_[i].argument();
    }
    std::array<ops::Argument, kMaxOperands> results;
    auto result = results_.begin();
    for (std::size_t i = 0; i < entry_->results.size(); ++i) {
      if (is_wanted(entry_->results[i])) {
        result->allocate(home_, context_);
        results[i] = result++->argument();
      }
    }
    const ops::Allocate allocate = [this](const Shape& shape, Type type) {
      const nb::gil_scoped_acquire gil;
      results_.emplace_back(shape, type).allocate(home_, context_);
      return results_.back().argument().data;
    };

    const nb::gil_scoped_release released;
    const ops::Invocation invocation{context_, operands,      results,
                                     allocate, training.tape, training.wanted};
    ops::Value value = std::ranges::any_of(operands, &ops::Argument::needs_upload)
                           ? ops::run_with_uploads(*entry_, plan, invocation)
                           : entry_->run(plan, invocation);
    if (auto* object = std::get_if<ops::Object>(&value)) {
      object->device = context_.device;
      object->precision = precision_;
      object->shape = plan.match.shape(entry_->signature.size() - 1);
    }
    return value;
  }

  /// The results and then the value: one as it is, and more in a tuple. Gradients always come in a
  /// tuple, with None for those that are not wanted.
  nb::object returned(ops::Value value) {
    const bool has_value = !std::holds_alternative<std::monostate>(value);
    const index_t count = entry_->is_backward ? std::ssize(entry_->results)
                                              : std::ssize(results_) + (has_value ? 1 : 0);
    auto result = results_.begin();
    const auto item = [&](index_t place) -> nb::object {
      if (entry_->is_backward && !is_wanted(entry_->results[place])) {
        return nb::none();
      }
      return result == results_.end() ? to_python(std::move(value))
                                      : result++->finish(home_, context_);
    };
    return count <= 1 && !entry_->is_backward ? item(0) : tuple_of(count, item);
  }

  std::vector<ops::Value> options_;
  std::vector<Operand> operands_;
  Home home_;
  Type precision_;
  const Entry* entry_;
  Context context_;
  std::vector<Result> results_;
};

}  // namespace

void raise_pending_signal() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) {
    throwing_in_library([] { throw nb::python_error(); });
  }
}

Device choose_device(Device home, const char* asked) {
  if (asked == nullptr && !home.is_cuda()) {
    const char* variable = std::getenv("ZONO_DEVICE");
    asked = variable != nullptr && *variable != '\0' ? variable : nullptr;
  }
  const bool means_home = asked == nullptr || (home.is_cuda() && std::string_view(asked) == "cuda");
  return means_home ? home : Device(asked);
}

nb::object call(const Entry& entry, const nb::tuple& arguments, const Training& training) {
  share_cores_among_workers();
  return NativeCall(entry, arguments).run(training);
}

}  // namespace zono::bindings
