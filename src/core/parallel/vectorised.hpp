#pragma once

// Highway compiles a file once for each instruction set and picks one at run time, but it cannot
// do so for a template. These two macros bridge that for a `template <Real T> void name(...)`.

#include <type_traits>
#include <utility>

#include "zono/types.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the name of a template cannot be put in parentheses.

/// After the definition, inside HWY_NAMESPACE.
#define ZONO_INSTANTIATE_VECTORISED(name)     \
  constexpr auto& name##_float = name<float>; \
  constexpr auto& name##_double = name<double>

/// Once, in the enclosing namespace. Defines a `name<T>(...)` that runs the best version.
#define ZONO_DISPATCH_VECTORISED(name)                                            \
  HWY_EXPORT(name##_float);                                                       \
  HWY_EXPORT(name##_double);                                                      \
  template <Real T, class... Arguments>                                           \
  void name(Arguments&&... arguments) {                                           \
    if constexpr (std::is_same_v<T, float>) {                                     \
      HWY_DYNAMIC_DISPATCH(name##_float)(std::forward<Arguments>(arguments)...);  \
    } else {                                                                      \
      HWY_DYNAMIC_DISPATCH(name##_double)(std::forward<Arguments>(arguments)...); \
    }                                                                             \
  }

// NOLINTEND(bugprone-macro-parentheses)
