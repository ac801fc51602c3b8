#include "core/runtime/late_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "core/runtime/text.hpp"
#include "zono/errors.hpp"

namespace zono {
namespace {

std::vector<std::string>& first_folders() {
  static auto& folders = *new std::vector<std::string>();
  return folders;
}

/// What goes before a library's name, in the order of the search. An empty one leaves it to the
/// system.
std::vector<std::string> prefixes() {
  std::vector<std::string> found;
  const auto add_under = [&](const char* variable, const char* path) {
    if (const char* folder = std::getenv(variable)) {
      found.push_back(concatenate(folder, path));
    }
  };
  for (const std::string& folder : first_folders()) {
    found.push_back(folder + '/');
  }
  add_under("CONDA_PREFIX", "/lib/");
  found.emplace_back();
  add_under("CUDA_HOME", "/lib64/");
  found.emplace_back("/usr/local/cuda/lib64/");
  return found;
}

/// NVRTC opens these by name, and that of NVIDIA's wheels does not look beside itself.
void load_companions(const std::filesystem::path& path) {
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

LateLibrary::LateLibrary(const std::vector<std::string>& names, const std::string& package,
                         const Test& suits) {
  const auto opens = [&](const std::string& prefix, int flags) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      handle_ = dlopen((prefix + name).c_str(), flags);
      return handle_ != nullptr && (!suits || suits(*this));
    });
  };
  const auto is_under = [&](const std::string& prefix) { return opens(prefix, RTLD_NOW); };
  if (!opens("", RTLD_NOW | RTLD_NOLOAD) && !std::ranges::any_of(prefixes(), is_under)) {
    throw DeviceError(concatenate(names.front(), " was not found: install ", package));
  }
  load_companions(path());
}

std::string LateLibrary::path() const {
  const link_map* loaded = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name : "";
}

void* LateLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    throw DeviceError(concatenate("the function ", name, " is missing from its library"));
  }
  return address;
}

}  // namespace zono
