#pragma once

#include <array>
#include <cmath>

#include "core/check.hpp"
#include "core/cpu_backend.hpp"
#include "core/cuda_backend.hpp"

namespace zono {

/// Fails the input's check at each element that is not finite.
template <Real T>
struct FiniteCheck {
  static constexpr int kLoads = 8;

  Input<T> input;
  index_t count;

  ZONO_INLINE index_t threads() const { return ceil_div<index_t>(count, kLoads); }

  ZONO_INLINE void operator()(index_t thread) const {
    std::array<T, kLoads> values;
    ZONO_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const index_t index = thread + i * threads();
      values[i] = index < count ? input.data[index] : 0;
    }
    ZONO_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      if (!std::isfinite(values[i])) {
        input.check.fail(thread + i * threads());
      }
    }
  }
};

template <Real T>
void run(const CpuBackend& cpu, const FiniteCheck<T>& check) {
  for_each(cpu, "check", check.threads(), check);
}

template <Real T>
void run(const CudaBackend& gpu, const FiniteCheck<T>& check);

}  // namespace zono
