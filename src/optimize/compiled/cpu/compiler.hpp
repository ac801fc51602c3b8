#pragma once

#include <string>
#include <vector>

#include "optimize/compiled/cache.hpp"
#include "zono/errors.hpp"

namespace zono::optimize {

class NoCompilerError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

struct HostCompiler {
  /// The program's path and its first arguments.
  std::vector<std::string> command;

  /// The command, with the size and time of each file that it names, which an upgrade changes.
  std::string identity;
};

/// That of CXX, or else one on the PATH. Throws `NoCompilerError`.
HostCompiler find_host_compiler();

/// C++ text as a loaded library. Throws `CompileError`.
class HostProgram : public Program {
 public:
  using Entry = void(const void* job, unsigned slot);

  HostProgram(const HostCompiler& compiler, const std::string& text);
  ~HostProgram() override;

  Entry* entry() const { return entry_; }

 private:
  void* library_;
  Entry* entry_;
};

}  // namespace zono::optimize
