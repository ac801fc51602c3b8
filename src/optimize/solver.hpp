#pragma once

// The solver compiled ahead of time, with one lane and with n as a variable. The compiled back ends
// take the layout of their job from here too.

#include <math.h>  // NOLINT(modernize-deprecated-headers): the solver calls these without std::.

#include "core/math/scalars.hpp"

namespace zono::optimize {

#define GLOBAL
#define ZONO_WORKSPACE
#define ZONO_FUNCTION ZONO_INLINE static

template <Real real>
struct Solver {
  using zono_long = index_t;

  ZONO_FUNCTION real zono_fma(real a, real b, real c) { return multiply_add(a, b, c); }

  // clang-format off
#include "optimize/solver/one_lane.h"
#include "optimize/solver/job.h"
#include "optimize/solver/common.h"
#include "optimize/solver/survey.h"
#include "optimize/solver/review.h"
#include "optimize/solver/bfgs.h"
#include "optimize/solver/line_search.h"
#include "optimize/solver/chazan_miranker.h"
#include "optimize/solver/brent.h"
#include "optimize/solver/machine.h"
  // clang-format on
};

#undef GLOBAL
#undef ZONO_WORKSPACE
#undef ZONO_FUNCTION

template <Real T>
using Job = typename Solver<T>::zono_Job;

template <Real T>
using Settings = typename Solver<T>::zono_Settings;

template <Real T>
using Progress = typename Solver<T>::zono_Progress;

}  // namespace zono::optimize
