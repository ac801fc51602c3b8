#pragma once

#include <string>

namespace zono::optimize {

/// Machine code for GPUs of this compute capability, such as 90. Throws `CompileError`.
std::string compile_with_nvrtc(const std::string& text, int capability);

}  // namespace zono::optimize
