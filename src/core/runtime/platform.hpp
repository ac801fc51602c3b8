#pragma once

// What the bindings need to know of this build of the library.

#include <exception>
#include <string>
#include <vector>

#include "zono/types.hpp"

namespace zono {

/// Lines on the driver, the architectures built in and NVRTC; none without CUDA.
ZONO_API std::vector<std::string> describe_cuda();

[[noreturn]] ZONO_API void rethrow_in_library(const std::exception_ptr& error);

/// For the hooks of a `Context`. In a wheel the library has a C++ runtime of its own, and a call
/// notices that it is being unwound only if that one has thrown.
template <class Hook>
auto throwing_in_library(const Hook& hook) {
  try {
    return hook();
  } catch (...) {
    rethrow_in_library(std::current_exception());
  }
}

}  // namespace zono
