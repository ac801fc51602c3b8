#include "core/runtime/late_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

/// Empty if the variable is not set.
std::string under(const char* variable, const std::string& path) {
  const char* folder = std::getenv(variable);
  return folder == nullptr ? "" : folder + path;
}

std::vector<std::string>& first_folders() {
  static auto& folders = *new std::vector<std::string>();
  return folders;
}

/// NVRTC opens these by name, and that of NVIDIA's wheels does not look beside itself.
void load_companions(void* library) {
  const link_map* loaded = nullptr;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) {
    return;
  }
  const std::filesystem::path path = loaded->l_name;
  const std::string name = path.filename();
  const std::string prefix = name.substr(0, name.find('.')) + "-builtins.so.";
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(path.parent_path(), ignored)) {
    if (file.path().filename().string().starts_with(prefix)) {
      dlopen(file.path().c_str(), RTLD_LAZY);
    }
  }
}

}  // namespace

void set_library_folders(std::vector<std::string> folders) { first_folders() = std::move(folders); }

LateLibrary::LateLibrary(const std::string& name, const std::string& package)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
  std::vector<std::string> paths;
  for (const std::string& folder : first_folders()) {
    paths.push_back(concatenate(folder, '/', name));
  }
  paths.insert(paths.end(),
               {under("CONDA_PREFIX", "/lib/" + name), name, under("CUDA_HOME", "/lib64/" + name),
                "/usr/local/cuda/lib64/" + name});
  for (const std::string& path : paths) {
    if (handle_ == nullptr && !path.empty()) {
      handle_ = dlopen(path.c_str(), RTLD_NOW);
    }
  }
  if (handle_ == nullptr) {
    throw DeviceError(concatenate(name, " was not found: install ", package));
  }
  load_companions(handle_);
}

void* LateLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw DeviceError(concatenate("the function ", name, " is missing from its library"));
  }
  return address;
}

}  // namespace zono
