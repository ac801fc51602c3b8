#pragma once

#include <string>

namespace zono::optimize {

/// Machine code for GPUs of this compute capability, such as 90, or PTX if NVRTC is too old to have
/// any. Throws `CompileError`.
std::string compile_with_nvrtc(const std::string& text, int capability);

}  // namespace zono::optimize
