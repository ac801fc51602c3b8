#pragma once

#include <cstdint>

#include "core/cuda/backend.hpp"
#include "core/parallel/cpu_backend.hpp"

namespace zono {

/// Replaces each value by the sum of those before it.
void exclusive_scan(const CpuBackend& cpu, Array<std::uint32_t, 1>& values);
void exclusive_scan(const CudaBackend& gpu, Array<std::uint32_t, 1>& values);

/// Sorts keys of `bits` bits, stably, and their values with them. The arrays may be replaced.
void sort(const CpuBackend& cpu, Array<std::uint64_t, 1>& keys, int bits,
          Array<std::uint32_t, 1>* values = nullptr);
void sort(const CudaBackend& gpu, Array<std::uint64_t, 1>& keys, int bits,
          Array<std::uint32_t, 1>* values = nullptr);

}  // namespace zono
