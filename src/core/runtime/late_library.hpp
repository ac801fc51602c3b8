#pragma once

#include <functional>
#include <string>
#include <vector>

#include "zono/types.hpp"

namespace zono {

/// Where Python's packages keep libraries. It is called once, before any library is needed.
ZONO_API void set_library_folders(std::vector<std::string> folders);

/// A shared library that is loaded when it is first needed, so that Zono starts without it. It is
/// never closed.
class LateLibrary {
 public:
  using Test = std::function<bool(const LateLibrary&)>;

  /// Takes a copy that is loaded already, else one of those folders, the conda prefix, the system
  /// or the CUDA toolkit: in each place, the first of the `names` that `suits`. Throws
  /// `DeviceError`, which names the `package` to install.
  LateLibrary(const std::vector<std::string>& names, const std::string& package,
              const Test& suits = {});

  std::string path() const;

  /// Throws `DeviceError` if the library lacks it.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* handle_ = nullptr;
};

/// Declares a member that calls the function of that name in the member `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define ZONO_LATE_FUNCTION(name) decltype(&::name) name = library.find<decltype(::name)>(#name)

}  // namespace zono
