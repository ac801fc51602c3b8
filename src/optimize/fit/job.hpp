#pragma once

// The jobs of job.h for the host, and the steps that do them.

#include "core/cuda/backend.hpp"
#include "core/math/portable.hpp"
#include "core/parallel/cpu_backend.hpp"

namespace zono::optimize {

using zono_long = index_t;

#define ZONO_FUNCTION ZONO_INLINE
#include "optimize/fit/job.h"
#undef ZONO_FUNCTION

struct FitPlan;

struct Handed {
  unsigned careful;
  unsigned wide;
};

/// Runs one stage, and returns how many curves are now listed for the later ones. The counters must
/// be 0 before the first stage, and that of the queue before each.
template <Real T>
Handed run_stage(const CpuBackend& cpu, const FitPlan& plan, const FitJob<T>& job);
template <Real T>
Handed run_stage(const CudaBackend& gpu, const FitPlan& plan, const FitJob<T>& job);

template <Real T>
void evaluate(const CpuBackend& cpu, const FitPlan& plan, const EvaluationJob<T>& job);
template <Real T>
void evaluate(const CudaBackend& gpu, const FitPlan& plan, const EvaluationJob<T>& job);

}  // namespace zono::optimize
