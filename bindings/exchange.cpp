#include "exchange.hpp"

#include <string>

#include "zono/errors.hpp"

namespace zono::bindings {

std::shared_ptr<void> borrow_bytes(const ExchangeTable& table, Device device, std::size_t bytes) {
  auto extent = static_cast<std::int64_t>(bytes);
  nanobind::dlpack::dltensor prototype{
      .device = {nanobind::device::cuda::value, device.cuda_index()},
      .ndim = 1,
      .dtype = nanobind::dtype<std::uint8_t>(),
      .shape = &extent};
  std::string error;
  const auto set_error = [](void* recipient, const char* /*kind*/, const char* message) {
    *static_cast<std::string*>(recipient) = message;
  };
  ManagedTensor* made = nullptr;
  if (table.allocate(&prototype, &made, &error, set_error) != 0) {
    throw MemoryError("PyTorch has no scratch memory on " + device.name() + ": " +
                      error.substr(0, error.find('\n')));
  }
  return {static_cast<std::byte*>(made->tensor.data) + made->tensor.byte_offset,
          [made](void* /*data*/) { made->release(made); }};
}

}  // namespace zono::bindings
