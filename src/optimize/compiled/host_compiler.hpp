#pragma once

#include <string>

#include "optimize/compiled/cache.hpp"
#include "zono/errors.hpp"

namespace zono::optimize {

class NoCompilerError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// C++ text as a loaded library. Throws `CompileError` or `NoCompilerError`.
class HostProgram : public Program {
 public:
  using Entry = void(const void* job, unsigned slot);

  explicit HostProgram(const std::string& text);
  ~HostProgram() override;

  Entry* entry() const { return entry_; }

 private:
  void* library_;
  Entry* entry_;
};

}  // namespace zono::optimize
