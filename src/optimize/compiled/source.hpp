#pragma once

// The text that is compiled at run time.

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "optimize/task.hpp"

namespace zono::optimize {

/// CMake fills these from the files that end in .h.
namespace embedded {
extern const std::string_view kSolver;
extern const std::string_view kOneLane;
extern const std::string_view kCpuPrelude;
extern const std::string_view kCpuEntry;
extern const std::string_view kOpenclPrelude;
extern const std::string_view kOpenclEntry;
extern const std::string_view kCudaPrelude;
extern const std::string_view kCudaEntry;
extern const std::string_view kSpecial;
extern const std::string_view kFitJob;
extern const std::string_view kFitSolver;
extern const std::string_view kFitPrelude;
extern const std::string_view kFitEntry;
}  // namespace embedded

enum class Dialect : std::uint8_t { kHost, kOpencl, kCuda };

/// All that a compiled solver depends on, but for the device and the compiler.
struct Recipe {
  Dialect dialect;
  std::string_view objective;
  bool is_double;
  bool has_shared;
  std::string definitions;

  void define(const char* name, index_t value);

  /// Short, and different for any two texts.
  std::string key() const;

  std::string text() const;
};

template <Real T>
Recipe recipe_for(Dialect dialect, const Objective& objective, const Task<T>& task) {
  const Settings<T>& settings = task.job.settings;
  Recipe recipe = {dialect, objective.source, std::is_same_v<T, double>,
                   task.extents.shared || task.shared_and_constants, ""};
  recipe.define("ZONO_N", settings.n);
  recipe.define("ZONO_P", task.extents.data);
  recipe.define("ZONO_METHOD", settings.method);
  recipe.define("ZONO_IS_BOUNDED", settings.is_bounded);
  recipe.define("ZONO_WORKSPACE_SIZE", Solver<T>::zono_workspace_size(&settings));
  return recipe;
}

[[noreturn]] void throw_not_compiled(std::string log);

}  // namespace zono::optimize
