#pragma once

#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"
#include "zono/context.hpp"
#include "zono/errors.hpp"

namespace zono {

[[noreturn]] inline void throw_built_without_cuda(Device device) {
  throw DeviceError(device.name() + " is not available: this build of Zono has no CUDA back end");
}

/// Calls `body(backend)` with the back end of the context's device.
template <class Body>
void dispatch(const Context& context, const Function& function, const Body& body) {
  if (!context.device.is_cuda()) {
    body(CpuBackend(context, function));
    return;
  }
#ifdef ZONO_WITH_CUDA
  const CudaBackend gpu(context, function);
  body(gpu);
  gpu.finish();
#else
  throw_built_without_cuda(context.device);
#endif
}

}  // namespace zono
