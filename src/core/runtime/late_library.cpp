#include "core/runtime/late_library.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

/// Empty if the variable is not set.
std::string under(const char* variable, const std::string& path) {
  const char* folder = std::getenv(variable);
  return folder == nullptr ? "" : folder + path;
}

}  // namespace

LateLibrary::LateLibrary(const std::string& name, const std::string& package)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
  for (const std::string& path :
       {under("CONDA_PREFIX", "/lib/" + name), name, under("CUDA_HOME", "/lib64/" + name),
        "/usr/local/cuda/lib64/" + name}) {
    if (handle_ == nullptr && !path.empty()) {
      handle_ = dlopen(path.c_str(), RTLD_NOW);
    }
  }
  if (handle_ == nullptr) {
    throw DeviceError(concatenate(name, " was not found: install ", package));
  }
}

void* LateLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw DeviceError(concatenate("the function ", name, " is missing from its library"));
  }
  return address;
}

}  // namespace zono
