#pragma once

#include <string>

namespace zono::optimize {

/// Such as "NVRTC 13.0".
std::string nvrtc_version();

/// Machine code for GPUs of this compute capability, such as 90. Throws `CompileError`.
std::string compile_with_nvrtc(const std::string& text, int capability);

}  // namespace zono::optimize
