// Tells plain tensors from all that may hide something, which zono/_tensors.py looks into. In
// Python this test would take a third of a small call.

#include "bindings.hpp"
#include "exchange.hpp"
#include "numpy.hpp"

namespace zono::bindings {
namespace {

class Torch {
 public:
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

 private:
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
};

}  // namespace

std::optional<index_t> wanted_if_plain(const ops::Entry& entry, const nb::tuple& arguments) {
  // Without a guard, whose lock a thread could wait for while it holds the GIL.
  static const Torch* torch = nullptr;
  torch = torch == nullptr ? new Torch() : torch;

  index_t wanted = 0;
  bool has_numpy = false;
  for (std::size_t place = 0; place < entry.operands.size(); ++place) {
    const nb::handle operand = arguments[place];
    if (torch->has_plain_type(operand) && torch->holds_its_values(operand)) {
      wanted |= torch->requires_grad(operand) ? index_t{1} << place : 0;
    } else if (PyArray_CheckExact(operand.ptr())) {
      has_numpy = true;
    } else if (!operand.is_none() && entry.operands[place].type != ops::Type::kObject) {
      return std::nullopt;
    }
  }
  return has_numpy && wanted != 0 ? std::nullopt : std::optional(wanted);
}

}  // namespace zono::bindings
