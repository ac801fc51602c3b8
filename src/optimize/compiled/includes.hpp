#pragma once

#include <string>
#include <string_view>

namespace zono::optimize {

/// The text with blanks in place of `#include <math.h>`. Any other include is a `CompileError`: the
/// cache could not tell when that file changes, and only some devices' compilers would find it.
std::string without_includes(std::string_view objective);

}  // namespace zono::optimize
