#include "optimize/compiled/source.hpp"

#include <algorithm>
#include <initializer_list>

#include "core/runtime/text.hpp"
#include "optimize/compiled/includes.hpp"

namespace zono::optimize {
namespace {

constexpr const char* kConstants = R"(
#undef M_PI
#undef M_E
#undef M_LN2
#undef M_LN10
#undef M_SQRT2
#define M_PI ((real)3.14159265358979323846)
#define M_E ((real)2.71828182845904523536)
#define M_LN2 ((real)0.69314718055994530942)
#define M_LN10 ((real)2.30258509299404568402)
#define M_SQRT2 ((real)1.41421356237309504880)
)";

/// Makes the functions of <math.h> take `real`. The GPUs' compilers find pow(x, 2.0) with a float
/// x, or sqrt(2), ambiguous.
std::string wrappers(std::initializer_list<const char*> names, const char* parameters,
                     const char* arguments) {
  std::string text;
  for (const char* name : names) {
    text += concatenate("ZONO_FUNCTION real zono_math_", name, parameters, " { return ", name,
                        arguments, "; }\n");
    for (const char* suffix : {"", "f"}) {
      text += concatenate("#undef ", name, suffix, "\n#define ", name, suffix, arguments,
                          " zono_math_", name, arguments, "\n");
    }
  }
  return text;
}

std::string mathematics() {
  return kConstants +
         wrappers({"acos",  "acosh",  "asin", "asinh", "atan",  "atanh",  "cbrt",  "ceil",
                   "cos",   "cosh",   "erf",  "erfc",  "exp",   "exp2",   "expm1", "fabs",
                   "floor", "lgamma", "log",  "log10", "log1p", "log2",   "rint",  "round",
                   "sin",   "sinh",   "sqrt", "tan",   "tanh",  "tgamma", "trunc"},
                  "(real a)", "(a)") +
         wrappers(
             {"atan2", "copysign", "fdim", "fmax", "fmin", "fmod", "hypot", "pow", "remainder"},
             "(real a, real b)", "(a, b)") +
         wrappers({"fma"}, "(real a, real b, real c)", "(a, b, c)");
}

/// In C++ a namespace lets the user's names hide those of <math.h>, such as y0. PoCL loads a kernel
/// as a shared library, where a visible table named `time` would be bound to the C library's
/// function.
std::string users_part(const Recipe& recipe) {
  const bool is_cpp = recipe.dialect != Dialect::kOpencl;
  return concatenate(
      recipe.dialect == Dialect::kCuda ? "" : "#pragma GCC diagnostic error \"-Wreturn-type\"\n",
      is_cpp ? "namespace { namespace zono_user {\n" : "#pragma GCC visibility push(hidden)\n",
      "#line 1 \"objective\"\n", without_includes(recipe.objective),
      "\n\n#line 1 \"the call of objective ", recipe.has_shared ? "with" : "without", " shared\"\n",
      is_cpp ? "} }\n" : "#pragma GCC visibility pop\n",
      "ZONO_FUNCTION real zono_objective(const real* zono_x, GLOBAL const real* zono_data, "
      "GLOBAL const real* zono_shared) { return ",
      is_cpp ? "zono_user::" : "", "objective(zono_x, ZONO_N, zono_data",
      recipe.has_shared ? ", zono_shared" : "", "); }\n");
}

std::string solver_part(Dialect dialect) {
  using namespace embedded;
  switch (dialect) {
    case Dialect::kHost:
      return concatenate(kCpuPrelude, kOneLane, kSolver, kCpuEntry);
    case Dialect::kOpencl:
      return concatenate(kOpenclPrelude, kOneLane, kSolver, kOpenclEntry);
    default:
      return concatenate(kCudaPrelude, kSolver, kCudaEntry);
  }
}

}  // namespace

void Recipe::define(const char* name, index_t value) {
  definitions.append("#define ").append(name).append(" ").append(std::to_string(value)) += '\n';
}

std::string Recipe::key() const {
  const std::string kinds = {static_cast<char>(dialect), is_double ? 'd' : 'f',
                             has_shared ? 's' : '-'};
  return (kinds + definitions + '\n').append(objective);
}

std::string Recipe::text() const {
  if (objective.find('\0') != std::string_view::npos) {
    throw CompileError("the objective's text has a NUL character");
  }
  const bool needs_extension = is_double && dialect == Dialect::kOpencl;
  return concatenate(needs_extension ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "",
                     "typedef ", is_double ? "double" : "float", " real;\n", definitions,
                     solver_part(dialect), mathematics(), users_part(*this));
}

void throw_not_compiled(std::string log) {
  constexpr std::size_t kMostBytes = 8000;
  log.resize(std::min({log.size(), log.find('\0'), kMostBytes}));
  // The log quotes the user's text, perhaps cut within a character.
  std::ranges::replace_if(log, [](unsigned char byte) { return byte > 127; }, '?');
  throw CompileError("the objective did not compile:\n" + log);
}

}  // namespace zono::optimize
