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
void dispatch(const Context& context, const Body& body) {
  if (!context.device.is_cuda()) {
    body(CpuBackend(context));
    return;
  }
#ifdef ZONO_WITH_CUDA
  const CudaBackend gpu(context);
  body(gpu);
  context.asynchronous ? gpu.leave_running() : gpu.wait("finish before it returns");
#else
  throw_built_without_cuda(context.device);
#endif
}

}  // namespace zono
