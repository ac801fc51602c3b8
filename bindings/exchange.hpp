#pragma once

// DLPack's exchange table in its major version 1, by which PyTorch lends its tensors, its stream
// and its allocator without being linked.

#include <nanobind/ndarray.h>

#include <cstdint>
#include <memory>

#include "zono/context.hpp"

namespace zono::bindings {

struct ManagedTensor {
  std::uint32_t major;
  std::uint32_t minor;
  void* manager;
  void (*release)(ManagedTensor* self);
  std::uint64_t flags;
  nanobind::dlpack::dltensor tensor;
};

/// Its functions return 0 if they succeed.
struct ExchangeTable {
  using SetError = void (*)(void* recipient, const char* kind, const char* message);

  std::uint32_t major;
  std::uint32_t minor;
  void* older;
  int (*allocate)(nanobind::dlpack::dltensor* prototype, ManagedTensor** out, void* recipient,
                  SetError set_error);
  void* from_python;
  void* to_python;
  int (*describe)(PyObject* array, nanobind::dlpack::dltensor* out);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** out);
};

/// For `Context::allocator`. It needs no GIL.
std::shared_ptr<void> borrow_bytes(const ExchangeTable& table, Device device, std::size_t bytes);

}  // namespace zono::bindings
