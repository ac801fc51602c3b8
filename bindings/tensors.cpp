// Makes PyTorch's tensors, and tells plain ones from all that may hide something, which
// zono/_tensors.py looks into. In Python this would take half of a small call.

#include <algorithm>

#include "bindings.hpp"
#include "exchange.hpp"
#include "numpy.hpp"

namespace zono::bindings {
namespace {

class Torch {
 public:
  /// Without a guard, whose lock a thread could wait for while it holds the GIL.
  static const Torch& get() {
    static const Torch* torch = nullptr;
    torch = torch == nullptr ? new Torch() : torch;
    return *torch;
  }

  /// Whether a mode, a transform or a tracer is active.
  bool is_watching() const {
    const auto answers_yes = [](nb::handle question) { return is_true(question()); };
    return std::ranges::any_of(questions_, answers_yes) ||
           nb::cast<int>(forward_mode_.attr(current_level_)) >= 0;
  }

  bool wants_determinism() const { return is_true(wants_determinism_()); }

  bool has_plain_type(nb::handle value) const {
    return value.type().is(tensor_) || value.type().is(parameter_);
  }

  bool holds_its_values(nb::handle tensor) const {
    nb::dlpack::dltensor memory;
    if (table_->major != 1 || table_->describe(tensor.ptr(), &memory) != 0) {
      PyErr_Clear();
      return false;
    }
    if (memory.data == nullptr || nb::cast<bool>(is_neg_(tensor))) {
      return false;
    }
    auto last = nb::cast<index_t>(storage_offset_(tensor));
    for (int axis = 0; axis < memory.ndim; ++axis) {
      last += (memory.shape[axis] - 1) * memory.strides[axis];
    }
    const auto available = nb::cast<index_t>(nbytes_(untyped_storage_(tensor)));
    return (last + 1) * (memory.dtype.bits / 8) <= available;
  }

  bool requires_grad(nb::handle tensor) const { return tensor.attr(requires_grad_).is(Py_True); }

  /// The functions of PyTorch's compiled code skip the dispatcher, and take a third of the time.
  /// They know no subclass, and only the current GPU.
  nb::object empty(nb::handle like, Device device, const Shape& shape, ops::Type type) const {
    const auto as_tuple = [](const Shape& numbers) {
      return tuple_of(std::ssize(numbers), [&](index_t axis) { return nb::int_(numbers[axis]); });
    };
    const nb::handle dtype = dtypes_[static_cast<int>(type)];
    if (!has_plain_type(like) ||
        (device.is_cuda() && nb::cast<int>(current_gpu_()) != device.cuda_index())) {
      return like.attr("new_empty")(as_tuple(shape), nb::arg("dtype") = dtype);
    }
    Shape strides(shape.size(), 1);
    for (index_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
      strides[axis - 1] = strides[axis] * std::max<index_t>(shape[axis], 1);
    }
    return (device.is_cuda() ? empty_on_gpu_ : empty_on_host_)(as_tuple(shape), as_tuple(strides),
                                                               dtype);
  }

  void* address(nb::handle tensor) const { return PyLong_AsVoidPtr(data_ptr_(tensor).ptr()); }

 private:
  static bool is_true(const nb::object& answer) { return PyObject_IsTrue(answer.ptr()) != 0; }

  nb::object module_ = nb::module_::import_("torch");
  nb::object tensor_ = module_.attr("Tensor");
  nb::object parameter_ = module_.attr("nn").attr("Parameter");
  const ExchangeTable* table_ = static_cast<const ExchangeTable*>(
      nb::borrow<nb::capsule>(tensor_.attr("__dlpack_c_exchange_api__")).data());
  nb::object is_neg_ = tensor_.attr("is_neg");
  nb::object storage_offset_ = tensor_.attr("storage_offset");
  nb::object untyped_storage_ = tensor_.attr("untyped_storage");
  nb::object nbytes_ = module_.attr("UntypedStorage").attr("nbytes");
  nb::handle requires_grad_ = interned("requires_grad");

  nb::tuple questions_ = nb::module_::import_("zono.torch").attr("WATCHERS");
  nb::object forward_mode_ = nb::module_::import_("torch.autograd.forward_ad");
  nb::handle current_level_ = interned("_current_level");
  nb::object wants_determinism_ = module_.attr("_C").attr("_get_deterministic_algorithms");

  nb::object guards_ = module_.attr("_C").attr("_dynamo").attr("guards");
  nb::object empty_on_host_ = guards_.attr("_empty_strided_cpu");
  nb::object empty_on_gpu_ = guards_.attr("_empty_strided_cuda");
  nb::object current_gpu_ = nb::getattr(module_.attr("_C"), "_cuda_getDevice", nb::none());
  nb::tuple dtypes_ =
      nb::borrow<nb::tuple>(tuple_of(static_cast<int>(ops::Type::kObject), [&](index_t type) {
        return nb::getattr(module_, kTypeNames[type]);
      }));
  nb::object data_ptr_ = tensor_.attr("data_ptr");
};

}  // namespace

std::optional<index_t> wanted_if_plain(const ops::Entry& entry, const nb::tuple& arguments) {
  const Torch& torch = Torch::get();
  if (torch.is_watching() || (entry.varies_on_gpu && torch.wants_determinism())) {
    return std::nullopt;
  }
  index_t wanted = 0;
  bool has_numpy = false;
  for (std::size_t place = 0; place < entry.operands.size(); ++place) {
    const nb::handle operand = arguments[place];
    if (torch.has_plain_type(operand) && torch.holds_its_values(operand)) {
      wanted |= torch.requires_grad(operand) ? index_t{1} << place : 0;
    } else if (PyArray_CheckExact(operand.ptr())) {
      has_numpy = true;
    } else if (!operand.is_none() && entry.operands[place].type != ops::Type::kObject) {
      return std::nullopt;
    }
  }
  return has_numpy && wanted != 0 ? std::nullopt : std::optional(wanted);
}

std::pair<nb::object, void*> new_tensor(nb::handle like, Device device, const Shape& shape,
                                        ops::Type type) {
  const Torch& torch = Torch::get();
  const nb::object tensor = torch.empty(like, device, shape, type);
  return {tensor, torch.address(tensor)};
}

}  // namespace zono::bindings
