#include "core/runtime/platform.hpp"

#include "core/cuda/toolkit.hpp"

namespace zono {

std::vector<std::string> describe_cuda() {
#ifdef ZONO_WITH_CUDA
  return describe_toolkit();
#else
  return {};
#endif
}

void rethrow_in_library(const std::exception_ptr& error) { std::rethrow_exception(error); }

}  // namespace zono
